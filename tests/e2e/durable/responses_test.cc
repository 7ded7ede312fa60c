// Background requests, through the Responses API.
#include <list>

#include "tests/e2e/durable/fixture.h"

namespace drover::test {
namespace {

class BackgroundResponses : public Durable {
 protected:
  std::string Create(Json body) {
    body["background"] = true;
    const Json created = Http().Post("/v1/responses", body).json();
    EXPECT_EQ(created["status"], "queued") << created;
    return created["id"];
  }
  std::vector<Json> Events(const std::string& id, int after = -1) {
    return Http()
        .Get(absl::StrCat("/v1/responses/", id, "?stream=true&starting_after=", after))
        .named_events();
  }
  Json Retrieve(const std::string& id) { return Http().Get("/v1/responses/" + id).json(); }
};

TEST_F(BackgroundResponses, TheEventsAreTheSameBeforeAndAfterAKillAndFromAnyNumber) {
  Serve(ReasoningCaller());
  const Json body = Json::parse(R"({"input": "hi", "top_logprobs": 1, "metadata": {"a": "b"},
      "tools": [{"type": "function", "name": "get", "parameters": {"type": "object"}}]})");
  Hold();
  const std::string id = Create(body);
  AwaitParts(id);
  EXPECT_EQ(Retrieve(id)["status"], "in_progress");
  HttpClient early = Http();
  early.Send(HttpClient::Request("GET", "/v1/responses/" + id + "?stream=true"));
  HttpReply before = early.ReadHead();
  while (!absl::StrContains(before.body, "reasoning_text.delta")) before.body += early.ReadChunk();
  Restart(SIGKILL);
  Release();

  const std::vector<Json> events = Events(id);
  std::vector<Json> joined = before.named_events();
  for (int next = static_cast<int>(joined.size()); next <= std::ssize(events); ++next)
    EXPECT_EQ(Events(id, next - 1), std::vector(events.begin() + next, events.end()));
  std::ranges::copy(Events(id, joined.back()["sequence_number"]), std::back_inserter(joined));
  EXPECT_EQ(joined, events);
  for (size_t i = 0; i < events.size(); ++i) EXPECT_EQ(events[i]["sequence_number"], i);
  EXPECT_EQ(events[1]["type"], "response.queued");
  EXPECT_EQ(events.back()["response"], Retrieve(id));

  const auto without_ids = [](Json response) {
    for (Json& item : response["output"]) item["id"] = item["call_id"] = nullptr;
    return Json::array(
        {response["output"], response["metadata"], response["usage"]["total_tokens"]});
  };
  EXPECT_EQ(without_ids(Retrieve(id)), without_ids(Http().Post("/v1/responses", body).json()));
  EXPECT_EQ(Retrieve(id)["output"].size(), 4);
}

TEST_F(BackgroundResponses, AConversationBuildsOnOneAfterARestart) {
  Serve(Says({"Hello"}));
  const std::string id = Create({{"input", "first"}});
  AwaitEnd(id);
  Restart(SIGTERM);
  EXPECT_EQ(
      Http().Get("/v1/responses/" + id + "/input_items").json()["data"][0]["content"][0]["text"],
      "first");
  const Json reference = {{"type", "item_reference"}, {"id", Retrieve(id)["output"][0]["id"]}};
  const Json next = {{"previous_response_id", id},
                     {"input", Json::array({{{"role", "user"}, {"content", "second"}},
                                            reference,
                                            {{"role", "user"}, {"content", "third"}}})}};
  EXPECT_EQ(Http().Post("/v1/responses", next).status, 200);
  EXPECT_THAT(ReadFile(dir / "started"),
              testing::ContainsRegex("first.*Hello.*second.*Hello.*third"));

  HttpClient http = Http();
  http.Send(HttpClient::Request("DELETE", "/v1/responses/" + id));
  EXPECT_EQ(http.Read().json()["deleted"], true);
  EXPECT_EQ(Retrieve(id)["error"]["code"], "response_not_found");
  EXPECT_EQ(Http().Post("/v1/responses", next).json()["error"]["code"],
            "previous_response_not_found");
}

TEST_F(BackgroundResponses, ACancelOrAFailureEndsTheStreamAndKeepsItsOutput) {
  Serve(Babbler(), "", "context = 64");
  Hold();
  const std::string id = Create({{"input", "hi"}});
  AwaitParts(id);
  EXPECT_THAT(Http().Post("/v1/responses", {{"input", "x"}, {"previous_response_id", id}}).body,
              HasSubstr("has not ended"));
  const Json cancelled = Http().Post("/v1/responses/" + id + "/cancel", Json::object()).json();
  EXPECT_EQ(cancelled["status"], "cancelled");
  EXPECT_EQ(cancelled["output"][0]["content"][0]["text"], Job(id).reply().content());
  EXPECT_EQ(Events(id).back()["response"], cancelled);

  Release();
  const Json failed = Events(Create({{"input", "POISON"}})).back();
  EXPECT_NE(failed["response"]["output"].at(0)["content"][0]["text"], "");
  EXPECT_EQ(failed["type"], "response.failed");
  EXPECT_EQ(failed["response"], Retrieve(failed["response"]["id"]));
}

TEST_F(BackgroundResponses, AStreamedCreateGivesItsIdEvenIfNoMoreStreamsFit) {
  Serve(Babbler(), "[background]\nconcurrency = 1");
  Hold();
  AwaitParts(Create({{"input", "hi"}}));
  const std::string queued = Create({{"input", std::string(2 << 20, 'x')}});
  std::list<HttpClient> watchers;
  while (watchers.size() < 64) {  // Together they hold 128 MiB of inputs.
    HttpClient& watcher = watchers.emplace_back(running->http_address());
    watcher.Send(HttpClient::Request("GET", "/v1/responses/" + queued + "?stream=true"));
    ASSERT_EQ(watcher.ReadHead().status, 200);
  }

  const HttpReply reply =
      Http().Post("/v1/responses", {{"input", "hi"}, {"background", true}, {"stream", true}});
  ASSERT_EQ(reply.status, 200) << reply.body;
  const std::vector<Json> events = reply.named_events();
  EXPECT_EQ(events.back()["code"], "queue_full");
  Release();
  EXPECT_EQ(AwaitEnd(events.front()["response"]["id"]).job().state(), v1::JOB_STATE_COMPLETED);
}

TEST_F(BackgroundResponses, ALongReplyIsReplayedThroughASmallBuffer) {
  Serve(Babbler(), "[limits]\nstream_buffer = '20kB'");
  const std::string id = Create({{"input", "hi"}, {"max_output_tokens", 1000}});
  const std::string expected = AwaitEnd(id).reply().content();
  std::string text;
  for (const Json& event : Events(id)) text += event.value("delta", "");
  EXPECT_EQ(text, expected);
}

}  // namespace
}  // namespace drover::test
