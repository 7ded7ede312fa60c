#include "tests/e2e/dialects/outcome.h"

#include "absl/strings/str_cat.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

std::string TextIn(const Json& value) { return value.is_null() ? "" : value.get<std::string>(); }

// Removes a member, and returns it.
Json Take(Json& object, const std::string& key) {
  Json value = object[key];
  object.erase(key);
  return value;
}

Json TakeLimit(Json& body) {
  const Json old = Take(body, "max_tokens");
  const Json limit = Take(body, "max_completion_tokens");
  return limit.is_null() ? old : limit;
}

Outcome Refused(const Json& code) {
  return {.finish =
              code == "context_length_exceeded" ? "prompt_too_long" : code.get<std::string>()};
}

void AddLogprobs(const Json& entries, Outcome& out) {
  for (const Json& entry : entries) out.logprobs.push_back(entry["logprob"]);
}

void AddChunk(Json chunk, Outcome& out) {
  const auto append = [](auto& list, const Json& items) {
    list.insert(list.end(), items.begin(), items.end());
  };
  append(out.prompt_ids, chunk["prompt_token_ids"]);
  if (Json usage = chunk["usage"]; !usage.is_null()) {
    out.usage = {usage["prompt_tokens"], usage["completion_tokens"]};
    out.reasoning_tokens = usage["completion_tokens_details"]["reasoning_tokens"];
  }
  for (Json& choice : chunk["choices"]) {
    Json message = choice.contains("delta") ? choice["delta"] : choice["message"];
    out.reasoning += TextIn(message["reasoning_content"]);
    absl::StrAppend(&out.text, TextIn(message["content"]), TextIn(choice["text"]));
    for (Json& call : message["tool_calls"])
      absl::StrAppend(&out.calls, TextIn(call["function"]["name"]),
                      TextIn(call["function"]["arguments"]));
    append(out.prompt_ids, choice["prompt_token_ids"]);
    append(out.ids, choice["token_ids"]);
    append(out.logprobs, choice["logprobs"]["token_logprobs"]);
    AddLogprobs(choice["logprobs"]["content"], out);
    out.finish += TextIn(choice["finish_reason"]);
    out.stop += TextIn(choice["stop_reason"]);
    if (choice.contains("drover")) out.resumes = choice["drover"]["resumes"];
  }
}

std::optional<Outcome> AskOpenAi(HttpClient http, Json body, bool stream) {
  if (stream) body.update({{"stream", true}, {"stream_options", {{"include_usage", true}}}});
  const HttpReply reply =
      http.Post(body.contains("messages") ? "/v1/chat/completions" : "/v1/completions", body);
  if (reply.status != 200) return Refused(reply.json()["error"]["code"]);
  Outcome out;
  for (const Json& chunk : stream ? reply.events() : std::vector{reply.json()})
    AddChunk(chunk, out);
  return out;
}

// Checks that the deltas of a stream add up to the response at its end, and returns that.
Json JoinResponse(const std::vector<Json>& events) {
  std::string order;
  std::map<int, std::string> texts;
  std::map<int, Json> logprobs;
  Json done = Json::array();
  int number = 0;
  for (Json event : events) {
    EXPECT_EQ(event["sequence_number"], number++);
    absl::StrAppend(&order, TextIn(event["type"]).substr(sizeof "response"), " ");
    if (event.contains("output_index")) {
      EXPECT_EQ(event["output_index"], done.size());
    }
    if (event["type"] == "response.output_item.done") done.push_back(event["item"]);
    if (!event.contains("delta")) continue;
    texts[event["output_index"]] += TextIn(event["delta"]);
    for (const Json& entry : event["logprobs"]) logprobs[event["output_index"]].push_back(entry);
  }
  EXPECT_THAT(order, testing::MatchesRegex(
                         "created in_progress (output_item.added ("
                         "content_part.added (\\w+_text.delta )+\\w+_text.done content_part.done |"
                         "(function_call_arguments.delta )*function_call_arguments.done "
                         ")output_item.done )*(completed|incomplete) "));
  Json response = events.back()["response"];
  EXPECT_EQ(response["output"], done);
  for (int i = 0; i < std::ssize(done); ++i) {
    Json part = done[i]["content"][0];
    EXPECT_EQ(texts[i], TextIn(part["text"]) + TextIn(done[i]["arguments"]));
    EXPECT_EQ(logprobs[i].size(), part["logprobs"].size());
  }
  return response;
}

std::optional<Outcome> AskResponses(HttpClient http, Json body, bool stream) {
  if (body.contains("prompt")) return std::nullopt;
  Json format = Take(body, "response_format");
  if (format.contains("json_schema")) format.update(Take(format, "json_schema"));
  Json tools = Json::array();
  for (Json& tool : Take(body, "tools")) tools.emplace_back(tool["function"])["type"] = "function";
  if (Take(body, "logprobs") == true)
    body["include"] = Json::array({"message.output_text.logprobs"});
  body.update({{"input", Take(body, "messages")},
               {"max_output_tokens", TakeLimit(body)},
               {"reasoning", {{"effort", Take(body, "reasoning_effort")}}},
               {"text", {{"format", format}}},
               {"tools", tools},
               {"stream", stream}});
  const HttpReply reply = http.Post("/v1/responses", body);
  if (reply.status != 200) return Refused(reply.json()["error"]["code"]);
  Json response = stream ? JoinResponse(reply.named_events()) : reply.json();
  Json& usage = response["usage"];
  Outcome out{.usage = {usage["input_tokens"], usage["output_tokens"]},
              .reasoning_tokens = usage["output_tokens_details"]["reasoning_tokens"],
              .resumes = response["drover"]["resumes"]};
  for (Json& item : response["output"]) {
    absl::StrAppend(&out.calls, TextIn(item["name"]), TextIn(item["arguments"]));
    for (Json& part : item["content"]) {
      (item["type"] == "reasoning" ? out.reasoning : out.text) += TextIn(part["text"]);
      AddLogprobs(part["logprobs"], out);
    }
  }
  out.finish = response["status"] == "incomplete" ? "length"
               : out.calls.empty()                ? "stop"
                                                  : "tool_calls";
  return out;
}

Json JoinMessage(const std::vector<Json>& events) {
  Json message = events[0]["message"];
  std::string order;
  std::string arguments;
  for (Json event : events) {
    absl::StrAppend(&order, TextIn(event["type"]), " ");
    if (event.contains("content_block")) message["content"].push_back(event["content_block"]);
    if (event["type"] == "message_delta") {
      EXPECT_EQ(event["usage"]["input_tokens"], message["usage"]["input_tokens"]);
      message.update(Take(event, "delta"));
      message.update(event);
    }
    if (!event.contains("index")) continue;
    EXPECT_EQ(event["index"], message["content"].size() - 1);
    Json& block = message["content"].back();
    for (const char* key : {"text", "thinking"})
      block[key] = TextIn(block[key]) + TextIn(event["delta"][key]);
    arguments += TextIn(event["delta"]["partial_json"]);
    if (event["type"] == "content_block_stop" && !arguments.empty())
      block["input"] = Json::parse(std::exchange(arguments, ""));
  }
  EXPECT_THAT(order,
              testing::MatchesRegex("message_start (content_block_start (content_block_delta "
                                    ")+content_block_stop )*message_delta message_stop "));
  return message;
}

std::optional<Outcome> AskAnthropic(HttpClient http, Json body, bool stream) {
  if (body.contains("prompt")) return std::nullopt;
  if (Json format = Take(body, "response_format"); !format.is_null())
    body["output_config"]["format"] = {{"type", "json_schema"},
                                       {"schema", format["json_schema"]["schema"]}};
  for (Json& tool : Take(body, "tools")) body["tools"].push_back(tool["function"]);
  if (body.contains("tool_choice")) body["tool_choice"] = {{"type", body["tool_choice"]}};
  if (body.contains("stop")) body["stop_sequences"] = Json::array({Take(body, "stop")});
  const bool thinks = Take(body, "reasoning_effort") != "none" &&
                      Take(body, "chat_template_kwargs")["enable_thinking"] != false;
  if (thinks) body["thinking"] = {{"type", "adaptive"}};
  body.update({{"max_tokens", TakeLimit(body)}, {"stream", stream}});
  const HttpReply reply = http.Post("/v1/messages?beta=true", body);
  if (reply.status != 200) return Refused(reply.json()["error"]["code"]);
  Json message = stream ? JoinMessage(reply.named_events()) : reply.json();
  const std::map<std::string, std::string> reasons = {{"end_turn", "stop"},
                                                      {"stop_sequence", "stop"},
                                                      {"max_tokens", "length"},
                                                      {"tool_use", "tool_calls"}};
  Json& usage = message["usage"];
  Outcome out{
      .finish = reasons.at(message["stop_reason"]),
      .stop = TextIn(message["stop_sequence"]),
      .usage = {usage["input_tokens"].get<int>() + usage["cache_read_input_tokens"].get<int>(),
                usage["output_tokens"]},
      .reasoning_tokens = usage["output_tokens_details"]["thinking_tokens"],
      .resumes = message["drover"]["resumes"]};
  for (Json& block : message["content"]) {
    out.reasoning += TextIn(block["thinking"]);
    out.text += TextIn(block["text"]);
    if (block["type"] == "tool_use")
      absl::StrAppend(&out.calls, TextIn(block["name"]), block["input"].dump());
  }
  return out;
}

std::optional<Outcome> AskOllama(HttpClient http, Json options, bool stream) {
  if (options["prompt"].is_array()) return std::nullopt;
  Json body = {{"stream", stream},
               {"format", Take(options, "response_format")["json_schema"]["schema"]}};
  for (const char* key : {"model", "messages", "prompt", "tools", "logprobs", "top_logprobs"})
    body[key] = Take(options, key);
  if (Take(options, "tool_choice") == "none") body.erase("tools");
  if (Take(options, "reasoning_effort") == "none" ||
      Take(options, "chat_template_kwargs")["enable_thinking"] == false)
    body["think"] = false;
  options["num_predict"] = TakeLimit(options);
  body.update({{"options", options}, {"raw", body["messages"].is_null()}});
  const HttpReply reply = http.Post(body["raw"] == true ? "/api/generate" : "/api/chat", body);
  if (reply.status != 200) return Refused(reply.json()["code"]);
  Outcome out;
  for (Json line : reply.lines()) {
    EXPECT_EQ(out.finish, "");
    out.reasoning += TextIn(line["message"]["thinking"]);
    absl::StrAppend(&out.text, TextIn(line["message"]["content"]), TextIn(line["response"]));
    for (Json& call : line["message"]["tool_calls"])
      absl::StrAppend(&out.calls, TextIn(call["function"]["name"]),
                      call["function"]["arguments"].dump());
    AddLogprobs(line["logprobs"], out);
    if (line["done"] == false) continue;
    out.finish = out.calls.empty() || line["done_reason"] != "stop" ? TextIn(line["done_reason"])
                                                                    : "tool_calls";
    out.usage = {line["prompt_eval_count"], line["eval_count"]};
    out.resumes = line["drover"]["resumes"];
  }
  return out;
}

}  // namespace

Json Outcome::ToJson(const std::vector<std::string>& keys) const {
  Json all = {{"reasoning", reasoning},
              {"text", text},
              {"calls", calls},
              {"finish", finish},
              {"stop", stop},
              {"usage", usage},
              {"reasoning_tokens", reasoning_tokens},
              {"prompt_ids", prompt_ids},
              {"ids", ids},
              {"logprobs", logprobs}};
  Json some;
  for (const std::string& key : keys) some[key] = all.at(key);
  return keys.empty() ? all : some;
}

const std::vector<DialectClient>& DialectClients() {
  static const std::vector<DialectClient> apis = {
      {"OpenAI", {}, AskOpenAi},
      {"Responses",
       {"reasoning", "text", "calls", "finish", "usage", "reasoning_tokens", "logprobs"},
       AskResponses},
      {"Anthropic",
       {"reasoning", "text", "calls", "finish", "usage", "reasoning_tokens", "stop"},
       AskAnthropic},
      {"Ollama", {"reasoning", "text", "calls", "finish", "usage", "logprobs"}, AskOllama}};
  return apis;
}

}  // namespace drover::test
