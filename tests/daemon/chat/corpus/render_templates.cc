// For corpus_test.py. Each line of stdin is {"template", "cases": [variables...]}; each line of
// stdout has the text or the error of every case, and the prompt of an awkward conversation.
#include <iostream>

#include "daemon/chat/prompt/format.h"

namespace drover {
namespace {

// Uses all the roles and orders that clients send, which any template must then take.
std::string AwkwardPrompt(const ChatFormat& format) {
  Conversation conversation;
  for (const char* role : {"system", "developer", "user", "user", "assistant", "system", "user"}) {
    conversation.messages.emplace_back().set_role(role);
    conversation.messages.back().set_content(absl::StrCat("Text", conversation.messages.size()));
  }
  const absl::StatusOr<RenderedPrompt> prompt = format.Prompt(conversation, absl::UnixEpoch());
  return prompt.ok() ? prompt->text : prompt.status().ToString();
}

OrderedJson Answer(const OrderedJson& job) {
  wire::ModelDescription model;
  model.set_chat_template(job["template"].get<std::string>());
  const ChatFormat format(model);
  OrderedJson answer = {{"awkward", AwkwardPrompt(format)}};
  const absl::StatusOr<jinja::Template> parsed = jinja::Template::Parse(model.chat_template());
  for (const OrderedJson& variables : job["cases"]) {
    const absl::StatusOr<jinja::Text> text =
        parsed.ok() ? parsed->Render(UntrustedValue(variables).entries(),
                                     absl::FromUnixSeconds(1'000'000'000))
                    : parsed.status();
    answer["results"].push_back(text.ok() ? OrderedJson{{"text", text->bytes()}}
                                          : OrderedJson{{"error", text.status().message()}});
  }
  return answer;
}

}  // namespace
}  // namespace drover

int main() {
  for (std::string line; std::getline(std::cin, line);)
    std::cout << drover::Answer(drover::OrderedJson::parse(line)) << '\n';
}
