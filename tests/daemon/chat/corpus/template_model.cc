// A chat template as a model, for the Python tests here. A line of stdin with a template sets up
// the model. Any other is a conversation, which is rendered; with a completion, bridged; or with a
// reply, answered by it. Each gets a line of stdout.
#include <google/protobuf/json/json.h>
#include <iostream>
#include "daemon/chat/prompt/bridge.h"
#include "tests/support/replies.h"

namespace drover {
namespace {

wire::ModelDescription ModelOf(const OrderedJson& job) {
  wire::ModelDescription model;
  model.set_chat_template(job["template"].get<std::string>());
  for (const auto& [text, is_end] : job["markers"].items()) {
    wire::Marker& marker = *model.add_markers();
    marker.set_id(model.markers_size());
    marker.set_text(text);
    marker.set_control(true);
    if (is_end == true) model.add_end_ids(marker.id());
    if (text == "<s>") model.set_bos_id(marker.id());
    if (text == "</s>") model.set_eos_id(marker.id());
  }
  return model;
}

std::vector<Tool> ToolsOf(const OrderedJson& job) {
  std::vector<Tool> tools;
  for (const OrderedJson& tool : job["tools"])
    tools.push_back({tool["name"], "A tool.", tool["parameters"]});
  return tools;
}

absl::StatusOr<RenderedPrompt> PromptFor(const wire::ModelDescription& model,
                                         const ChatFormat& format, const OrderedJson& job) {
  Conversation conversation{{}, ToolsOf(job), job["arguments"], job.contains("continues")};
  for (const OrderedJson& message : job["messages"]) {
    absl::Status read = google::protobuf::json::JsonStringToMessage(
        message.dump(), &conversation.messages.emplace_back());
    if (!read.ok()) return read;
  }
  if (!job.contains("completion")) return format.Prompt(conversation, absl::UnixEpoch());
  PreviousText previous{job["prompt"], job["completion"]};
  const auto end =
      std::ranges::find(model.markers(), job["end"].get<std::string>(), &wire::Marker::text);
  if (end != model.markers().end()) previous.end_id = end->id();
  return Bridge(format, previous, conversation, absl::UnixEpoch());
}

OrderedJson ReplyTo(const ChatFormat& format, const RenderedPrompt& prompt,
                    const OrderedJson& job) {
  ReplyRules rules{.syntax = format.syntax(),
                   .start = prompt.start,
                   .tools = ToolsOf(job),
                   .requires_call = job.value("required", false),
                   .unconstrained = job.value("unconstrained", false),
                   .calls_in_pieces = true};
  rules.shaped_answer = job.contains("schema");
  if (rules.shaped_answer) rules.answer_schema.emplace(job["schema"]);
  OrderedJson answer = test::ParsedHoweverCut(rules, job["reply"]);
  answer["allowed"] =
      test::GrammarAllows(test::ReplyGrammarOf(rules), job["reply"].get<std::string>());
  return answer;
}

void AnswerAll() {
  wire::ModelDescription model;
  std::unique_ptr<ChatFormat> format;
  for (std::string line; std::getline(std::cin, line);) {
    const OrderedJson job = OrderedJson::parse(line);
    OrderedJson answer;
    if (job.contains("template")) {
      model = ModelOf(job);
      format = std::make_unique<ChatFormat>(model);
      std::string json;
      std::ignore = google::protobuf::json::MessageToJsonString(
          format->reply_format(), &json, {.preserve_proto_field_names = true});
      answer["format"] = OrderedJson::parse(json);
      for (const int32_t id : format->end_ids())
        answer["ends"].push_back(model.markers(id - 1).text());
    } else if (const absl::StatusOr<RenderedPrompt> prompt = PromptFor(model, *format, job);
               prompt.ok()) {
      if (job.contains("reply")) answer = ReplyTo(*format, *prompt, job);
      answer["text"] = prompt->text;
    } else {
      answer["error"] = prompt.status().message();
    }
    std::cout << answer << '\n' << std::flush;
  }
}

}  // namespace

}  // namespace drover

int main() { drover::AnswerAll(); }
