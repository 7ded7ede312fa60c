#pragma once

#include <string>
#include <vector>
#include "daemon/chat/json/json.h"
#include "daemon/service/request.h"

namespace drover {

// Writes the choices of one response in OpenAI's shapes, as chunks or whole.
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
    std::vector<std::string> echoes;  // For each prompt, what its choices start with.
  };

  explicit ReplyWriter(Shape shape);

  size_t choices() const { return offsets_.size(); }

  // For a stream: the events for a part of a choice, and for the end of all.
  std::string Events(size_t index, const Delta& delta, const v1::Finish* finish);
  std::string LastEvents() const;

  // For a whole response: every choice in order, and then the text.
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
  std::vector<std::string> held_;  // Until every earlier choice has started.
  std::vector<size_t> offsets_;    // Of each choice's next token, in characters.
  std::vector<std::pair<std::string, std::string>> around_text_;
  OrderedJson choices_ = OrderedJson::array();
  std::vector<int32_t> prompt_ids_;  // Of a chat, until they are written.
  v1::Usage usage_;
};

}  // namespace drover
