#include "tests/support/replies.h"

#include <google/protobuf/text_format.h>

#include <random>

#include "absl/log/check.h"
#include "daemon/chat/grammar/schema.h"
#include "daemon/chat/tools/reply_grammar.h"
#include "worker/llama/grammar/gbnf.h"
#include "worker/llama/grammar/matcher.h"

namespace drover::test {

const std::map<std::string, std::shared_ptr<const ReplySyntax>>& SampleFormats() {
  static const auto formats = [] {
    const std::map<std::string, std::string> texts = {
        {"hermes", ""},
        {"xml", R"(calls_open: "<tool_call>\n<function=" call: "{name}>\n{arguments}"
                   call_separator: "\n</function>\n</tool_call>\n<tool_call>\n<function="
                   calls_close: "\n</function>\n</tool_call>" argument_separator: "\n"
                   argument: "<parameter={key}>\n{value}\n</parameter>"
                   text_argument: "<parameter={key}>\n{value}\n</parameter>")"},
        {"glm", R"(calls_open: "<tool_call>" call: "{name}{arguments}" calls_close: "</tool_call>"
                   call_separator: "</tool_call><tool_call>"
                   argument: "<arg_key>{key}</arg_key><arg_value>{value}</arg_value>"
                   text_argument: "<arg_key>{key}</arg_key><arg_value>{value}</arg_value>")"},
        {"python", R"x(calls_open: "<|calls|>[" call: "{name}({arguments}" call_separator: "), "
                       calls_close: ")]" argument: "{key}={value}" argument_separator: ", "
                       answer_open: "<|text|>" answer_close: "<|done|>")x"},
        {"gemma", R"(calls_open: "<|tool_call>call:" call: "{name}{arguments}" quote: '<|"|>'
                     call_separator: "<tool_call|><|tool_call>call:" calls_close: "<tool_call|>")"},
        {"harmony", R"(reasoning_open: "<|channel|>analysis{header}<|message|>"
                       reasoning_close: "<|end|><|start|>assistant"
                       next_part: "<|end|><|start|>assistant"
                       answer_open: "<|channel|>final{header}<|message|>"
                       header_tags: "<|channel|><|constrain|>" calls_open: "{header} to=functions."
                       call: "{name}{header}<|message|>{arguments}" call_separator: "" calls_close: "")"},
        {"mistral", R"(calls_open: "[TOOL_CALLS]" call: "{name}[CALL_ID]{id}[ARGS]{arguments}"
                       call_separator: "[TOOL_CALLS]" calls_close: "")"},
        {"llama", R"(calls_open: '<|python_tag|>{"name": "' call_separator: "" calls_close: "}"
                     call: '{name}", "parameters": {arguments}')"}};
    std::map<std::string, std::shared_ptr<const ReplySyntax>> all;
    for (const auto& [name, text] : texts) {
      v1::ReplyFormat format = GenericCallFormat();
      format.set_reasoning_open("<think>");
      format.set_reasoning_close("</think>");
      CHECK(google::protobuf::TextFormat::MergeFromString(text, &format)) << name;
      CHECK_OK(CheckReplyFormat(format));
      all[name] = std::make_shared<ReplySyntax>(format);
    }
    return all;
  }();
  return formats;
}

bool GrammarAllows(const std::string& grammar, std::string_view text) {
  absl::StatusOr<gbnf::Automaton> automaton =
      gbnf::Compile(grammar, [](std::string_view) { return std::nullopt; });
  CHECK_OK(automaton) << grammar;
  gbnf::Matcher matcher(*std::move(automaton));
  for (size_t at = 0; at < text.size(); at += 4) matcher.Accept(-1, text.substr(at, 4));
  CHECK_OK(matcher.status());
  return matcher.complete();
}

std::string ReplyGrammarOf(const ReplyRules& rules) {
  Grammar grammar;
  ReplyDemands demands{rules.start, "", rules.requires_call, rules.one_call};
  if (rules.answer_schema) demands.answer = AddSchema(grammar, *rules.answer_schema, "").value();
  return grammar.Finish(AddReply(grammar, *rules.syntax, rules.tools, demands).expression).value();
}

OrderedJson ParsedReply(const ReplyRules& rules, const std::vector<std::string>& pieces, bool cut) {
  wire::Plan plan;
  plan.add_end_ids(1);
  plan.set_max_tokens(static_cast<int>(pieces.size()) + (cut ? 0 : 1));
  ReplyPipeline pipeline(plan, rules);
  Delta all;
  wire::Token token;
  for (const std::string& piece : pieces) {
    token.set_text(piece);
    pipeline.Push(token, all);
  }
  token.set_id(1);
  pipeline.Push(token, all);
  if (!pipeline.status().ok()) return {{"error", pipeline.status().message()}};
  v1::Finish finish;
  pipeline.Describe(finish);
  OrderedJson calls = OrderedJson::array();
  for (const v1::ToolCall& call : all.calls)
    calls.push_back(OrderedJson::array({call.name(), call.arguments()}));
  return {{"reasoning", all.reasoning},
          {"content", all.text},
          {"calls", calls},
          {"finish", v1::FinishReason_Name(finish.reason())}};
}

OrderedJson ParsedHoweverCut(const ReplyRules& rules, const std::string& text) {
  OrderedJson whole = ParsedReply(rules, {text});
  std::mt19937 random(text.size());
  for (const size_t longest : {1, 3, 9, 30}) {
    std::vector<std::string> pieces;
    for (size_t at = 0; at < text.size(); at += pieces.back().size())
      pieces.push_back(text.substr(at, 1 + random() % longest));
    if (const OrderedJson cut = ParsedReply(rules, pieces); cut != whole)
      return {{"differs", {whole, cut, pieces.size()}}};
  }
  return whole;
}

}  // namespace drover::test
