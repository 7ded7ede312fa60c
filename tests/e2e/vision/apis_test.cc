// Images in each API, and what is refused.
#include "tests/e2e/vision/fixture.h"

namespace drover::test {
namespace {

using testing::AllOf;
using testing::Not;

TEST_F(Vision, EveryDialectsFormGivesTheSameAnswer) {
  ServeVision("max_tokens = 12\nsampling.temperature = 0");
  const auto answers = [&](const std::string& file) {
    const std::string base64 = absl::Base64Escape(file);
    const Json text = {{"type", "text"}, {"text", "What?"}};
    const Json block = {
        {"type", "image"},
        {"source", {{"type", "base64"}, {"media_type", "image/jpeg"}, {"data", base64}}}};
    const Json input = {{"type", "input_image"}, {"image_url", DataUrl(file)}, {"detail", "auto"}};
    Json ollama = {{"messages", UserSays("What?")}, {"stream", false}};
    ollama["messages"][0]["images"] = {base64};
    const Json generated =
        Http()
            .Post("/api/generate", {{"prompt", "What?"}, {"images", {base64}}, {"stream", false}})
            .json();
    EXPECT_FALSE(generated.contains("context"));
    v1::ChatRequest chat = Whole(AskAbout(file, "What?"));
    chat.clear_sampling();
    return std::vector<std::string>{
        Must(client().Chat(chat)).content(),
        Http()
            .Post("/v1/chat/completions",
                  {{"messages", UserSays({ImagePart(DataUrl(file)), text})}})
            .json()["choices"][0]["message"]["content"],
        Http()
            .Post("/v1/messages", {{"messages", UserSays({block, text})}})
            .json()["content"][0]["text"],
        Http()
            .Post("/v1/responses", {{"input", UserSays({input, text})}})
            .json()["output"][0]["content"][0]["text"],
        Http().Post("/api/chat", ollama).json()["message"]["content"],
        generated["response"]};
  };
  const std::vector<std::string> first = answers(Png(1));
  EXPECT_THAT(first, testing::Each(first[0]));
  EXPECT_THAT(answers(Png(2)), testing::Each(Not(first[0])));
}

TEST_F(Vision, ImagesInToolResultsAndStoredResponsesReachTheModel) {
  ServeVision();
  const auto tokens = [&](const Json& result) {
    Json messages = UserSays("Look.");
    messages.push_back(Json::parse(
        R"({"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "camera", "input": {}}]})"));
    messages.push_back(UserSays(
        Json::array({{{"type", "tool_result"}, {"tool_use_id", "a"}, {"content", result}}}))[0]);
    return Http()
        .Post("/v1/messages/count_tokens", {{"messages", messages}})
        .json()["input_tokens"]
        .get<int>();
  };
  const Json block = {{"type", "image"},
                      {"source", {{"type", "base64"}, {"data", absl::Base64Escape(Png(1))}}}};
  EXPECT_GT(tokens(Json::array({block})), tokens("") + 5 * 16);

  const Json input = {{"type", "input_image"}, {"image_url", DataUrl(Png(1))}};
  const Json first = Http()
                         .Post("/v1/responses", {{"input", UserSays(Json::array({input}))},
                                                 {"max_output_tokens", 2}})
                         .json();
  const Json second = Http()
                          .Post("/v1/responses", {{"input", "And?"},
                                                  {"previous_response_id", first["id"]},
                                                  {"max_output_tokens", 2}})
                          .json();
  EXPECT_GT(second["usage"]["input_tokens_details"]["cached_tokens"], 5 * 16);
}

TEST_F(Vision, TextNeverBecomesAnImageAndIdsCannotStandForOne) {
  ServeVision();
  v1::RenderRequest render;
  *render.mutable_chat() =
      Whole(AskAbout(Png(1), "<image><image 0><image 1><__media__><global-img>"));
  const v1::RenderResponse prompt = Must(client().Render(render));
  constexpr int kImageToken = kFirstByte + 257;
  // Four tiles and the overview.
  EXPECT_EQ(std::ranges::count(prompt.ids(), kImageToken), 5 * 16);
  EXPECT_EQ(std::ranges::count(prompt.ids(), kImageToken + 2), 1);
  EXPECT_THAT(prompt.ids(), testing::Each(testing::Ge(0)));

  v1::ChatRequest next = Whole(Ask("And?"));
  *next.mutable_previous()->mutable_prompt_ids() = prompt.ids();
  next.mutable_previous()->add_completion_ids(kTurnEnd);
  EXPECT_THAT(ErrorOf(client().Chat(next)), HasSubstr("which token ids cannot hold"));
  v1::CompleteRequest raw;
  *raw.mutable_prompt_ids() = prompt.ids();
  EXPECT_THAT(ErrorOf(client().Complete(raw)), HasSubstr("which token ids cannot hold"));
  v1::BridgeRequest bridge;
  *bridge.mutable_chat() = render.chat();
  EXPECT_THAT(ErrorOf(client().Bridge(bridge)), HasSubstr("which token ids cannot hold"));
}

TEST_F(Vision, LowDetailShrinksAnImage) {
  ServeVision("image_size = 640\n");
  const auto count = [&](const char* detail) {
    Json part = ImagePart(DataUrl(Png(1, 160, 8)));
    part["image_url"]["detail"] = detail;
    const Json ids =
        Http().Post("/tokenize", {{"messages", UserSays(Json::array({part}))}}).json()["tokens"];
    return std::count(ids.begin(), ids.end(), kFirstByte + 257);
  };
  EXPECT_EQ(count("high"), (20 + 1) * 16);
  EXPECT_EQ(count("low"), 16);
}

TEST_F(Vision, DecideLooksAtTheImageOnceForAllQuestions) {
  ServeVision();
  const auto decide = [&](unsigned seed) {
    const Json question = {{"type", "noul"}, {"instructions", "Is the door open?"}};
    return Http()
        .Post("/v1/systemone",
              {{"images", {DataUrl(Png(seed))}}, {"questions", {{"a", question}, {"b", question}}}})
        .json();
  };
  const Json first = decide(1);
  EXPECT_EQ(first["answers"]["a"], first["answers"]["b"]);
  EXPECT_GT(first["usage"]["cached_tokens"], 5 * 16);
  EXPECT_NE(decide(2)["answers"]["a"], first["answers"]["a"]);
}

TEST_F(Vision, BadImagesAreRefusedWithTheirFieldAndTheCause) {
  ServeVision("context = 256");
  const std::string local = dir.Write("door.png", Png(1));
  const Json good = ImagePart(DataUrl(Png(1)));
  const std::vector<std::pair<Json, std::string>> cases = {
      {{good, ImagePart("http://" + running->http_address() + "/icon.svg")},
       "content[1].image_url.url is a URL or a path. Drover never fetches"},
      {{good, ImagePart("file://" + local)}, "never fetches a URL or opens a path"},
      {{good, ImagePart(local)}, "never fetches a URL or opens a path"},
      {{good, ImagePart("data:image/png;base64,@@")}, "is not valid base64"},
      {{good, ImagePart("data:image/png,abc")}, "is a data URL without"},
      {{good, ImagePart(DataUrl(""))}, "content[1] is an empty image"},
      {{good, ImagePart(DataUrl("%PDF-1.7"))}, "content[1] is a PDF file; send"},
      {std::vector<Json>(65, good), "content[64] is one too many"},
      {std::vector<Json>(3, good),
       "exceeds the context window: its images up to messages[0].content[1]"}};
  for (const auto& [content, words] : cases) {
    const HttpReply reply =
        Http().Post("/v1/chat/completions", {{"messages", UserSays(content)}, {"stream", true}});
    EXPECT_EQ(reply.status, 400) << words;
    EXPECT_THAT(reply.json()["error"]["message"], HasSubstr(words));
    EXPECT_THAT(reply.json()["error"]["param"], testing::StartsWith("messages[0].content["));
  }
  EXPECT_THAT(ErrorOf(client().Chat(Whole(AskAbout(std::string((24 << 20) + 1, 'x'), "?")))),
              HasSubstr("the limit for an image is 24 MiB"));
  v1::ChatRequest answered = Whole(AskAbout(Png(1), "?"));
  answered.mutable_messages(0)->set_role("assistant");
  EXPECT_THAT(ErrorOf(client().Chat(answered)), HasSubstr("an assistant's message may not have"));
}

TEST_F(Vision, ATextModelRefusesImagesWithoutBeingLoaded) {
  config = DeviceConfig() + ModelConfig(VisionModel().Write(dir / "m.gguf"), "on_demand = true");
  Start();
  WaitUntil("its header has been read",
            [&] { return !Must(client().ListModels()).models(0).capabilities().empty(); });
  const v1::StreamChatRequest request = AskAbout(Png(1), "What?");
  const absl::Status status = Stream(client(), request).status;
  EXPECT_EQ(ReasonName(status), "UNSUPPORTED");
  EXPECT_THAT(ErrorOf(status), HasSubstr(R"(model "m" cannot read an image)"));
  EXPECT_THAT([&] { Submit(request); },
              testing::ThrowsMessage<std::runtime_error>(HasSubstr("cannot read an image")));
  EXPECT_EQ(Must(client().ListModels()).models(0).state(), v1::MODEL_STATE_UNLOADED);
}

TEST_F(Vision, TheRoomForImagesIsNotForText) {
  Serve(VisionModel());
  v1::DecideRequest decide;
  decide.set_state(std::string((32 << 20) - 100, 'x'));
  decide.add_questions()->set_id("a");
  decide.mutable_questions(0)->set_type(v1::QUESTION_TYPE_YES_NO);
  EXPECT_THAT(ErrorOf(client().Decide(decide)),
              HasSubstr("besides images, and the limit is 16 MiB"));
  EXPECT_THAT(ErrorOf(client().Chat(Whole(Ask(std::string(17 << 20, 'x'))))),
              HasSubstr("the limit is 16 MiB"));
}

TEST_F(Vision, TextPartsAreTheSameAsContent) {
  Serve(VisionModel());
  v1::StreamChatRequest parts = Ask("a");
  for (const char* text : {"b", "c"}) parts.mutable_messages(0)->add_parts()->set_text(text);
  EXPECT_EQ(Stream(client(), parts).text, Stream(client(), Ask("abc")).text);
}

TEST_F(Vision, TheCommandLineAttachesFiles) {
  ServeVision();
  const std::string file = dir.Write("door.png", Png(1));
  const auto run = [&](std::vector<std::string> words) {
    words.insert(words.begin(), kDrover);
    Program program(words, {"DROVER_SERVER=" + running->address()});
    program.Wait();
    return program.out() + program.err();
  };
  EXPECT_THAT(run({"render", "--image", file, "-i", file, "What?"}),
              HasSubstr("<image 0><image 1>What?"));
  EXPECT_THAT(run({"decide", "--image", file, "-q", "Open?"}),
              AllOf(HasSubstr(" yes\n"), HasSubstr(" no\n")));
  EXPECT_THAT(run({"chat", "--image", dir / "none.png", "What?"}),
              HasSubstr("none.png is empty, or cannot be read"));
  EXPECT_THAT(run({"models"}), HasSubstr("vision"));
}

}  // namespace
}  // namespace drover::test
