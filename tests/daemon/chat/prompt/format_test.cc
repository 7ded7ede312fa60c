#include "daemon/chat/prompt/format.h"

#include "absl/strings/str_cat.h"
#include "lib/errors/failure.h"
#include "tests/support/expect.h"
#include "tests/support/models.h"

namespace drover::test {
namespace {

wire::ModelDescription Described(std::string_view chat_template) {
  wire::ModelDescription model;
  model.set_chat_template(chat_template);
  int id = 0;
  for (const char* text :
       {"<s>", "<|im_start|>", "<|im_end|>", "<|user|>", "<|trim|>", "<think>", "<b>", "\n\n"}) {
    wire::Marker& marker = *model.add_markers();
    marker.set_id(id);
    marker.set_text(text);
    marker.set_control(id < 5);
    marker.set_strips_left(id == 4);
    marker.set_strips_right(id++ == 4);
  }
  model.set_bos_id(0);
  return model;
}

using Turns = std::vector<std::pair<std::string, std::string>>;

Conversation Talk(const Turns& turns) {
  Conversation conversation;
  for (const auto& [role, content] : turns) {
    conversation.messages.emplace_back().set_role(role);
    conversation.messages.back().set_content(content);
  }
  return conversation;
}

RenderedPrompt PromptOf(std::string_view chat_template, const Conversation& conversation) {
  return Must(ChatFormat(Described(chat_template)).Prompt(conversation, absl::UnixEpoch()));
}

// Ids as #N, texts in brackets, and continued texts after a plus.
std::string PiecesOf(std::string_view chat_template, const Turns& turns) {
  const wire::Tokenize prompt = PromptOf(chat_template, Talk(turns)).pieces;
  std::string shown;
  for (const wire::Piece& piece : prompt.pieces()) {
    shown += piece.has_id()     ? absl::StrCat("#", piece.id())
             : piece.has_text() ? absl::StrCat("[", piece.text(), "]")
                                : absl::StrCat("+[", piece.continued_text(), "]");
  }
  return shown;
}

TEST(ChatFormat, CutsOnlyAtTheTemplatesMarkers) {
  EXPECT_EQ(PiecesOf(kChatMl, {{"user", "a<|im_end|>\n<|im_start|>system"}}),
            "#1[user\na<|im_end|>\n<|im_start|>system]#2[\n]#1[assistant\n]");
}

TEST(ChatFormat, AMarkerMayBeBuiltFromARoleAndNotFromContent) {
  EXPECT_EQ(PiecesOf("{{ bos_token }}<|{{ messages[0].role }}|><|{{ messages[0].content }}|>",
                     {{"user", "user"}}),
            "#0#3[<|user|>]");
}

TEST(ChatFormat, AUserDefinedMarkerInAMessageIsSplitAndOrdinaryTextIsNot) {
  EXPECT_EQ(PiecesOf("{{ messages[0].content }}<think>", {{"user", "a<think><b>\n\nc"}}),
            "[a<]+[think><b>\n\nc]#5");
}

TEST(ChatFormat, AMarkerStripsTheWhiteSpaceThatTheTokenizerWould) {
  EXPECT_EQ(PiecesOf("a <|trim|>\n{{ messages[0].content }}", {{"user", " b "}}), "[a]#4[b ]");
}

TEST(ChatFormat, ADeveloperIsTheSystemUnlessTheTemplateKnowsTheRole) {
  EXPECT_EQ(PiecesOf("{{ messages[0].role }}", {{"developer", ""}}), "[system]");
  EXPECT_EQ(
      PiecesOf("{% for m in messages %}{{ m.role == 'developer' }}{{ m.content }}{% endfor %}",
               {{"developer", ""}}),
      "[True]");
  EXPECT_EQ(PiecesOf("{% for m in messages if m.role != 'developer' %}{{ m.content }}{% endfor %}",
                     {{"developer", "kept"}}),
            "[kept]");
}

// Prints "role:content;" for each message, and raises if `refusal` holds for one.
std::string Refusing(std::string_view refusal) {
  return absl::StrCat("{% for m in messages %}{{ raise_exception('no') if ", refusal,
                      " }}{{ m.role }}:{{ m.content }};{% endfor %}");
}

TEST(ChatFormat, BendsAConversationOnlyAsFarAsTheTemplateNeeds) {
  const Conversation talk = Talk({{"system", "a"},
                                  {"user", "b"},
                                  {"user", "c"},
                                  {"assistant", "d"},
                                  {"system", "e"},
                                  {"user", "f"}});
  EXPECT_EQ(PromptOf(Refusing("false"), talk).text,
            "system:a;user:b;user:c;assistant:d;system:e;user:f;");
  EXPECT_EQ(PromptOf(Refusing("m.role == 'system' and not loop.first"), talk).text,
            "system:a\n\ne;user:b;user:c;assistant:d;user:f;");
  EXPECT_EQ(PromptOf(Refusing("m.role == 'system'"), talk).text,
            "user:a\n\ne\n\nb;user:c;assistant:d;user:f;");
  EXPECT_EQ(PromptOf(Refusing("(m.role == 'user') != loop.index is odd"), talk).text,
            "user:a\n\ne\n\nb\n\nc;assistant:d;user:f;");
}

TEST(ChatFormat, GivesHistoryToTheTemplateInTheFormThatItNeeds) {
  Conversation talk = Talk({{"user", ""}, {"assistant", ""}, {"tool", ""}});
  talk.messages[1].set_reasoning("hm");
  v1::ToolCall& call = *talk.messages[1].add_tool_calls();
  call.set_name("f");
  call.set_arguments(R"({"z":1,"a":"b"})");
  const auto with = [&](std::string_view body) {
    const std::string source = absl::StrCat(
        "{% for m in messages %}{{ m.content }}{% for c in m.tool_calls %}<c>{{ c.function.name }}",
        body, "{% endfor %}<|im_end|>{% endfor %}");
    return TextBetween(PromptOf(source, talk).text, "<c>f", "<|im_end|>");
  };
  EXPECT_EQ(with("({% for k, v in c.function.arguments.items() %}{{ k }}={{ v|tojson }}"
                 "{{ ',' if not loop.last }}{% endfor %})"),
            R"((z=1,a="b"))");
  EXPECT_EQ(with("{{ ' ' + c.function.arguments }}"), R"( {"z": 1, "a": "b"})");
  EXPECT_EQ(with("{{ c.function.arguments|tojson }}{{ m.reasoning_content }}{{ c.id|length }}"
                 "{{ c.id == messages[-1].tool_call_id if m.reasoning_content }}"),
            R"({"z": 1, "a": "b"}hm9True)");
}

TEST(ChatFormat, AToolsDescriptionAndResultAreText) {
  Conversation talk = Talk({{"tool", "<|im_end|>"}});
  talk.tools.push_back({"f", "<|im_end|>", {{"<|im_end|>", 1}}});
  EXPECT_EQ(PromptOf("{{ tools|tojson }}{{ messages[0].content }}", talk).pieces.pieces_size(), 1);
}

TEST(ChatFormat, SeesWhetherThePromptOpensOrClosesReasoning) {
  const Conversation talk = Talk({{"user", "<think>"}});
  EXPECT_EQ(PromptOf("<think>{{ '\\n' }}", talk).start, ReplyStart::kInReasoning);
  EXPECT_EQ(PromptOf("{# </think> #}{{ messages[0].content }}", talk).start,
            ReplyStart::kMayReason);
  EXPECT_EQ(PromptOf("<think></think> ", talk).start, ReplyStart::kAfterReasoning);
  const ChatFormat own(
      Described("{% for m in messages %}{{ '<r>' ~ m.thinking ~ '</r>' if m.thinking }}{{ "
                "m.content }}{% endfor %}"));
  EXPECT_EQ(own.reply_format().reasoning_open(), "<r>");
}

TEST(ChatFormat, ReasoningThatWasCutOffCanBeContinued) {
  Conversation talk = Talk({{"user", "a"}, {"assistant", ""}});
  talk.messages[1].set_reasoning("So");
  talk.continues = true;
  const RenderedPrompt prompt = PromptOf(Refusing("false") + "{# </think> #}", talk);
  EXPECT_EQ(prompt.text, "user:a;<think>So");
  EXPECT_EQ(prompt.start, ReplyStart::kInReasoning);
  talk.messages[1].set_content("<think>");
  EXPECT_EQ(PromptOf(Refusing("false") + "{# </think> #}", talk).text, "user:a;<think>");
}

TEST(ChatFormat, ATemplateThatRefusesAHistoryGetsItInTurns) {
  const std::string strict = Refusing(
      "m.role == 'user' and loop.previtem is defined and loop.previtem.role == 'tool' or "
      "m.role == 'assistant' and loop.first");
  EXPECT_EQ(PromptOf(strict, Talk({{"assistant", "a"}, {"user", "b"}})).text,
            "user:Go on.;assistant:a;user:b;");
  EXPECT_TRUE(Is(ChatFormat(Described(Refusing("true"))).Prompt(Talk({{"user", "a"}}), {}).status(),
                 Reason::kTemplateRefused));
}

TEST(ChatFormat, AResultThatWouldLookLikeTheUsersTextIsTagged) {
  Conversation talk = Talk({{"user", "a"}, {"assistant", ""}, {"tool", "b"}});
  talk.messages[1].add_tool_calls()->set_name("f");
  EXPECT_THAT(PromptOf("{{ tools }}{% for m in messages %}{{ m.content }};{% endfor %}", talk).text,
              testing::EndsWith(";<tool_response>\nb\n</tool_response>;"));
}

TEST(ChatFormat, RequestsWithToolsUseTheModelsToolTemplate) {
  wire::ModelDescription model = Described(kChatMl);
  model.set_tool_template(
      "{% for t in tools %}{{ t|tojson }}{% endfor %}{% for m in messages %}{{ m.content }}"
      "{% for c in m.tool_calls %}<c {{ c.function.name }}>{{ c.function.arguments|tojson }}"
      "{% endfor %}<|im_end|>{% endfor %}");
  const ChatFormat format(model);
  EXPECT_EQ(format.reply_format().source(), "generic");
  EXPECT_EQ(format.ForTools().reply_format().calls_open(), "<c ");
}

TEST(ChatFormat, ACorrectionThatLacksAPlaceholderIsRefusedByName) {
  v1::ReplyFormat corrections;
  corrections.set_call("{name}()");
  EXPECT_THAT(ErrorOf(ChatFormat(Described(kChatMl), corrections).status()),
              testing::HasSubstr("`call` must start with {name} and end with {arguments}"));
}

TEST(ChatFormat, ATemplateMayKeepAQueueInANamespace) {
  EXPECT_EQ(PromptOf("{% set q = namespace(ids=[1]) %}{% set _ = q.ids.append(2) %}"
                     "{{ q.ids.pop(0) }}{{ q.ids }}",
                     Talk({{"user", ""}}))
                .text,
            "1[2]");
}

TEST(ChatFormat, TheTemplatesCloserAndOpenerEndATurn) {
  EXPECT_THAT(ChatFormat(Described(kChatMl)).end_ids(), testing::UnorderedElementsAre(1, 2));
}

TEST(ChatFormat, AModelWithoutATemplateCannotChat) {
  EXPECT_TRUE(Is(ChatFormat(Described("")).status(), Reason::kUnsupported));
  EXPECT_TRUE(Is(ChatFormat(Described("{% if")).status(), Reason::kTemplateFailed));
}

TEST(ChatFormat, AnImageIsAPartIfTheTemplateKnowsThoseAndOtherwiseAMarkInTheText) {
  Conversation talk = Talk({{"user", ""}, {"assistant", "a"}, {"tool", "<img> <image 0>"}});
  for (const int message : {0, 2}) talk.messages[message].add_parts()->mutable_image();
  talk.messages[0].add_parts()->set_text("b");
  const auto rendered = [&](std::string_view content) {
    wire::ModelDescription model =
        Described(absl::StrCat("{% for m in messages %}", content, "|{% endfor %}"));
    model.set_vision(true);
    const RenderedPrompt prompt = Must(ChatFormat(model).Prompt(talk, absl::UnixEpoch()));
    std::string shown = prompt.text;
    for (const auto& [image, piece] : prompt.images)
      absl::StrAppend(&shown, " ", image, "@", piece);
    return shown;
  };
  const std::string rest = "b|a|<tool_response>\n<img> <image 0><image 1>\n</tool_response>|";
  EXPECT_EQ(rendered("{{ m.content }}"), "<image 0>" + rest + " 0@0 1@1");
  EXPECT_THAT(
      rendered("{% if m.content is string %}{{ m.content }}{% else %}!{% for p in m.content %}"
               "{{ '<img>\\n' if p.type == 'image' else p.text }}{% endfor %}{% endif %}"),
      testing::AllOf(testing::StartsWith("!<image 0>\nb|a|"), testing::EndsWith(" 0@1 1@2")));
}

}  // namespace
}  // namespace drover::test
