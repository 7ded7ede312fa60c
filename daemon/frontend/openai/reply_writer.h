#pragma once

#include <string>
#include <vector>
#include "daemon/chat/json/json.h"
#include "daemon/service/request.h"

namespace drover {

// Formats the choices of one response as OpenAI JSON, either as server-sent events or as one body.
// Not thread-safe.
class ReplyWriter {
 public:
  struct Shape {
    std::string id;
    std::string model;
    bool chat = true;
    bool stream = false;
    bool stream_usage = false;
    bool logprobs = false;
    bool token_ids = false;
    int choices_per_prompt = 1;
    // For each prompt, the text that `echo` puts before its choices.
    std::vector<std::string> echoes;
    std::vector<std::string> ignored;  // The request's fields that were not read.
  };

  explicit ReplyWriter(Shape shape);

  size_t choices() const { return offsets_.size(); }

  // For a stream: Events() formats one delta of a choice, and LastEvents() ends the stream.
  std::string Events(size_t index, const Delta& delta, const v1::Finish* finish);
  std::string LastEvents() const;

  // Without streaming: call AddChoice() for every choice in order, and then Whole() for the body.
  void AddChoice(size_t index, const Delta& reply, const v1::Finish& finish);
  std::string Whole();

 private:
  std::string OwnEvents(size_t index, const Delta& delta, const v1::Finish* finish);
  std::string TextEvent(size_t index, const std::string& text);
  OrderedJson Envelope(OrderedJson choices) const;
  OrderedJson Choice(size_t index, const Delta& delta, const v1::Finish* finish);
  OrderedJson MessageOf(const Delta& delta, bool first) const;
  OrderedJson UsageJson() const;

  Shape shape_;
  int64_t created_;
  std::vector<bool> started_;
  std::vector<std::string> held_;  // Events held back until every earlier choice has started.
  std::vector<size_t> offsets_;    // The offset of each choice's next token, in characters.
  std::vector<std::pair<std::string, std::string>> around_text_;
  OrderedJson choices_ = OrderedJson::array();
  std::vector<int32_t> prompt_ids_;  // A chat's prompt ids, kept until they are written.
  v1::Usage usage_;
};

}  // namespace drover
