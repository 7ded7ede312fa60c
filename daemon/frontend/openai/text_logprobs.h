#pragma once

#include <span>
#include <string>

#include "daemon/chat/json/json.h"
#include "proto/wire.h"

namespace drover {

// Builds the `logprobs` of one choice of a completion, which has a list for each property.
class TextLogprobs {
 public:
  // Adds the tokens of an echoed prompt. `echo` is its text. If that is empty, as for a prompt of
  // ids, it is set to the tokens' text.
  void AddPrompt(std::span<const wire::Token> tokens, std::string& echo);
  // Adds tokens of the reply, and returns all entries since the last call.
  OrderedJson Take(std::span<const wire::Token> tokens);

 private:
  void Add(const wire::Token& token);

  OrderedJson lists_;
  size_t offset_ = 0;  // Of the next token, in characters.
};

}  // namespace drover
