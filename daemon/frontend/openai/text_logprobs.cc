#include "daemon/frontend/openai/text_logprobs.h"

#include "absl/strings/strip.h"
#include "lib/text/utf8.h"

namespace drover {

void TextLogprobs::Add(const wire::Token& token) {
  lists_["tokens"].push_back(ToValidUtf8(token.text()));
  lists_["token_logprobs"].push_back(token.logprob());
  // A token that starts inside a character has that character's offset.
  const bool inside =
      offset_ > 0 && !token.text().empty() && CountChars(token.text().substr(0, 1)) == 0;
  lists_["text_offset"].push_back(offset_ - (inside ? 1 : 0));
  OrderedJson& top = lists_["top_logprobs"].emplace_back(OrderedJson::object());
  for (const wire::Token& other : token.top())
    top.emplace(ToValidUtf8(other.text()), other.logprob());
}

void TextLogprobs::AddPrompt(std::span<const wire::Token> tokens, std::string& echo) {
  if (tokens.empty()) return;
  if (echo.empty()) {
    for (const wire::Token& token : tokens) echo += token.text();
  }
  std::string_view rest = echo;
  for (const wire::Token& token : tokens) {
    Add(token);
    // The text lacks what the tokenizer has added, such as BOS or a leading space.
    std::string_view text = token.text();
    if (!rest.starts_with(text)) absl::ConsumePrefix(&text, " ");
    if (absl::ConsumePrefix(&rest, text)) offset_ += CountChars(text);
  }
  // Nothing predicts the first token.
  lists_["token_logprobs"][0] = nullptr;
  lists_["top_logprobs"][0] = nullptr;
  echo = ToValidUtf8(echo);
  offset_ = CountChars(echo);
}

OrderedJson TextLogprobs::Take(std::span<const wire::Token> tokens) {
  for (const wire::Token& token : tokens) {
    Add(token);
    offset_ += CountChars(token.text());
  }
  for (const char* key : {"tokens", "token_logprobs", "top_logprobs", "text_offset"})
    lists_.emplace(key, OrderedJson::array());
  return std::exchange(lists_, {});
}

}  // namespace drover
