// The gRPC and HTTP APIs must give the same results for the same request.
#include <google/protobuf/json/json.h>
#include "absl/strings/ascii.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

// What a client learns from a reply, in a form that can be compared.
struct Outcome {
  Json ToJson() const {
    return {{"reasoning", reasoning},
            {"text", text},
            {"calls", calls},
            {"finish", finish},
            {"usage", usage},
            {"prompt_ids", prompt_ids},
            {"ids", ids},
            {"logprobs", logprobs}};
  }

  std::string reasoning;
  std::string text;
  std::string calls;
  std::string finish;  // Or the reason of the failure.
  std::vector<int> usage;
  std::vector<int> prompt_ids;
  std::vector<int> ids;
  std::vector<float> logprobs;
};

template <typename Response>
void AddPart(const Response& part, Outcome& out) {
  if constexpr (requires { part.content(); }) {
    out.reasoning += part.reasoning();
    out.text += part.content();
    for (const v1::ToolCall& call : part.tool_calls()) out.calls += call.name() + call.arguments();
  } else {
    out.text += part.text();
  }
  out.prompt_ids.insert(out.prompt_ids.end(), part.prompt_ids().begin(), part.prompt_ids().end());
  out.ids.insert(out.ids.end(), part.completion_ids().begin(), part.completion_ids().end());
  for (const v1::TokenLogprob& token : part.logprobs()) out.logprobs.push_back(token.logprob());
  if (!part.has_finish()) return;
  out.finish = absl::AsciiStrToLower(v1::FinishReason_Name(part.finish().reason()).substr(14)) +
               part.finish().matched_stop();
  const v1::Usage& usage = part.finish().usage();
  out.usage = {usage.prompt_tokens(), usage.completion_tokens(), usage.reasoning_tokens()};
}

void AddChunk(Json chunk, Outcome& out) {
  const auto append = [](auto& list, const Json& items) {
    list.insert(list.end(), items.begin(), items.end());
  };
  const auto text_of = [](const Json& value) {
    return value.is_null() ? "" : value.get<std::string>();
  };
  append(out.prompt_ids, chunk["prompt_token_ids"]);
  if (Json usage = chunk["usage"]; !usage.is_null()) {
    out.usage = {usage["prompt_tokens"], usage["completion_tokens"],
                 usage["completion_tokens_details"]["reasoning_tokens"]};
  }
  for (Json& choice : chunk["choices"]) {
    Json message = choice.contains("delta") ? choice["delta"] : choice["message"];
    out.reasoning += text_of(message["reasoning_content"]);
    out.text += text_of(message["content"]);
    out.text += text_of(choice["text"]);
    for (Json& call : message["tool_calls"])
      absl::StrAppend(&out.calls, text_of(call["function"]["name"]),
                      text_of(call["function"]["arguments"]));
    append(out.prompt_ids, choice["prompt_token_ids"]);
    append(out.ids, choice["token_ids"]);
    append(out.logprobs, choice["logprobs"]["token_logprobs"]);
    for (const Json& token : choice["logprobs"]["content"])
      out.logprobs.push_back(token["logprob"]);
    out.finish += text_of(choice["finish_reason"]);
    out.finish += text_of(choice["stop_reason"]);
  }
}

class ApiParity : public Served {
 protected:
  template <typename Request>
  static Request Parsed(const Json& json) {
    Request request;
    Must(google::protobuf::json::JsonStringToMessage(json.dump(), &request));
    return request;
  }

  Json OverGrpc(const Json& request, bool stream) {
    Outcome out;
    const auto add = [&](const auto& part) {
      AddPart(part, out);
      return true;
    };
    const auto whole = [&](const auto& response) {
      if (response.ok()) add(*response);
      return response.status();
    };
    const absl::Status status =
        request.contains("messages")
            ? (stream ? client().StreamChat(Parsed<v1::StreamChatRequest>(request), add)
                      : whole(client().Chat(Parsed<v1::ChatRequest>(request))))
            : (stream ? client().StreamComplete(Parsed<v1::StreamCompleteRequest>(request), add)
                      : whole(client().Complete(Parsed<v1::CompleteRequest>(request))));
    if (!status.ok()) out.finish = absl::AsciiStrToLower(ReasonName(status));
    return out.ToJson();
  }

  Json OverHttp(Json body, bool stream) {
    if (stream) body.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
    const HttpReply reply =
        Http().Post(body.contains("messages") ? "/v1/chat/completions" : "/v1/completions", body);
    Outcome out;
    if (reply.status != 200) {
      out.finish = reply.json()["error"]["code"];
      if (out.finish == "context_length_exceeded") out.finish = "prompt_too_long";
    } else {
      for (const Json& chunk : stream ? reply.events() : std::vector{reply.json()})
        AddChunk(chunk, out);
    }
    return out.ToJson();
  }
};

TEST_F(ApiParity, EveryCaseComesOutTheSameAllFourWays) {
  TestModel caller = Says({"<think>", "Hm.", "</think>", "Well", " <0xE2>", "HA", "LT",
                           R"(<tool_call>{"name": "get", "arguments": {"a": 1}}</tool_call>)"});
  caller.chat_template = ToolTemplate(kHermesCall) + "{{ '<think></think>' if never }}";
  Launch(DeviceConfig() + ModelConfig(caller.Write(dir / "caller.gguf")) +
         ModelConfig(Babbler().Write(dir / "babbler.gguf"), "context = 64") +
         ModelConfig(Says({"<0xE2>", "<0x82>", "<0xAC>", "<0xF0>"}).Write(dir / "bytes.gguf")));
  // Each case has the model, the gRPC request, the equivalent HTTP request, and a subset of the
  // expected outcome.
  const Json cases = Json::parse(R"json([
    ["caller", {"sampling": {"stop": ["HALT"]}}, {"stop": "HALT"}, {"reasoning": "Hm.", "finish": "stopHALT"}],
    ["caller", {"sampling": {"max_tokens": 2}}, {"max_completion_tokens": 2}, {"text": "", "finish": "length"}],
    ["caller", {"reasoning_effort": "none"}, {"reasoning_effort": "none"}, {"reasoning": "", "finish": "stop"}],
    ["caller", {"template_arguments": "{\"enable_thinking\": false}"}, {"chat_template_kwargs": {"enable_thinking": false}}, {"reasoning": ""}],
    ["caller", {"tools": [{"name": "get"}]}, {"tools": [{"type": "function", "function": {"name": "get"}}]},
     {"calls": "get{\"a\":1}", "finish": "tool_calls"}],
    ["caller", {"tools": [{"name": "get"}], "tool_choice": {"mode": 2}},
     {"tools": [{"function": {"name": "get"}}], "tool_choice": "none"}, {"calls": "", "finish": "stop"}],
    ["caller", {"response_format": {"json_schema": "{\"const\": 7}"}},
     {"response_format": {"type": "json_schema", "json_schema": {"name": "n", "schema": {"const": 7}}}}, {"text": "7"}],
    ["bytes", {}, {}, {"text": "€\ufffd", "finish": "stop"}],
    ["bytes", {"prompt": "a", "return_token_ids": true}, {"prompt": "a", "return_token_ids": true},
     {"prompt_ids": [103], "ids": [232, 136, 178, 246, 4]}],
    ["bytes", {"prompt_ids": [232], "return_token_ids": true, "sampling": {"logprobs": true}},
     {"prompt": [232], "return_token_ids": true, "logprobs": 0}, {"prompt_ids": [232], "ids": [136, 178, 246, 4]}],
    ["babbler", {"sampling": {"temperature": 1.5, "top_k": 9, "frequency_penalty": 1, "top_logprobs": 2}, "return_token_ids": true},
     {"temperature": 1.5, "top_k": 9, "frequency_penalty": 1, "logprobs": true, "top_logprobs": 2, "return_token_ids": true},
     {"finish": "length"}],
    ["babbler", {"sampling": {"logit_bias": {"4": 100}}}, {"logit_bias": {"4": 100}}, {"text": "", "finish": "stop"}],
    ["babbler", {"sampling": {"top_p": 2}}, {"top_p": 2}, {"finish": "invalid_argument"}],
    ["babbler", {"prompt_ids": [9999]}, {"prompt": [9999]}, {"finish": "invalid_argument"}],
    ["babbler", {"response_format": {"grammar": "root ::= x"}}, {"grammar": "root ::= x"}, {"finish": "invalid_argument"}],
    ["nobody", {}, {}, {"finish": "model_not_found"}]
  ])json");
  for (const Json& row : cases) {
    SCOPED_TRACE(row.dump());
    Json grpc = {{"model", row[0]}, {"sampling", {{"seed", 1}, {"max_tokens", 20}}}};
    Json http = ChatBody("hi", {{"model", row[0]}});
    if (row[2].contains("prompt")) {
      http.erase("messages");
    } else {
      grpc["messages"] = http["messages"];
    }
    grpc.merge_patch(row[1]);
    http.update(row[2]);
    const Json first = OverGrpc(grpc, false);
    for (const auto& [key, value] : row[3].items()) EXPECT_EQ(first[key], value);
    EXPECT_EQ(OverGrpc(grpc, true), first);
    EXPECT_EQ(OverHttp(http, false), first);
    EXPECT_EQ(OverHttp(http, true), first);
  }
}

TEST_F(ApiParity, TheOfficialPythonClientWorksUnchanged) {
  TestModel caller =
      Says({"<think>", "Hm.", "</think>", "Sure",
            R"(<tool_call>{"name": "get", "arguments": {"city": "Köln"}}</tool_call>)",
            R"(<tool_call>{"name": "get", "arguments": {"city": "Oslo"}}</tool_call>)"});
  caller.chat_template = ToolTemplate(kHermesCall) + "{{ '<think></think>' if never }}";
  Launch(DeviceConfig() + DeviceConfig("off") +
         ModelConfig(caller.Write(dir / "caller.gguf"), "devices = ['cpu0']") +
         ModelConfig(Babbler().Write(dir / "babbler.gguf"), "devices = ['cpu0']\ncontext = 64") +
         ModelConfig(dir / "babbler.gguf", "name = 'down'\ndevices = ['off']") +
         BertConfig("embedder", BertKind::kEmbedder, "devices = ['cpu0']"));
  daemon().WaitUntilHealthy();
  v1::DrainWorkerRequest drain;
  drain.set_device("off");
  Must(client().DrainWorker(drain));
  Program python(
      {TEST_PYTHON, SOURCE_DIR "/tests/e2e/openai_test.py"},
      {"OPENAI_BASE_URL=http://" + daemon().http_address() + "/v1", "NO_PROXY=127.0.0.1"});
  EXPECT_TRUE(python.Wait().ok()) << python.err();
}

}  // namespace

}  // namespace drover::test
