// For bridge_test.py. A line of stdin with a template sets up a model; any other is rendered whole,
// or with a completion, bridged. Each gets a line of stdout.
#include <google/protobuf/json/json.h>
#include <iostream>
#include "daemon/chat/prompt/bridge.h"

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

absl::StatusOr<RenderedPrompt> PromptFor(const wire::ModelDescription& model,
                                         const ChatFormat& format, const OrderedJson& job) {
  Conversation conversation{.arguments = job["arguments"]};
  for (const OrderedJson& message : job["messages"]) {
    absl::Status read = google::protobuf::json::JsonStringToMessage(
        message.dump(), &conversation.messages.emplace_back());
    if (!read.ok()) return read;
  }
  for (const OrderedJson& tool : job["tools"])
    conversation.tools.push_back({tool["name"], "A tool.", tool["parameters"]});
  if (!job.contains("completion")) return format.Prompt(conversation, absl::UnixEpoch());
  PreviousText previous{job["prompt"], job["completion"]};
  const auto end =
      std::ranges::find(model.markers(), job["end"].get<std::string>(), &wire::Marker::text);
  if (end != model.markers().end()) previous.end_id = end->id();
  return Bridge(format, previous, conversation, absl::UnixEpoch());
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
      answer = {{"open", format->reasoning().open}, {"close", format->reasoning().close}};
      for (const int32_t id : format->end_ids())
        answer["ends"].push_back(model.markers(id - 1).text());
    } else if (const absl::StatusOr<RenderedPrompt> prompt = PromptFor(model, *format, job);
               prompt.ok()) {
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
