#pragma once

#include <string>
#include <vector>
#include "daemon/frontend/common/reply_relay.h"
#include "daemon/frontend/openai/text_logprobs.h"

namespace drover {

// Formats the choices of one response as a chat completion or a completion.
class ChoiceWriter final : public ReplyWriter {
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

  explicit ChoiceWriter(Shape shape);

  std::string Events(size_t index, const Delta& delta, const v1::Finish* finish) override;
  std::string LastEvents() override;
  std::string KeepAlive() override;
  std::string FailureEvents(const HttpError& error) override;
  std::string Body(std::span<const WholeReply> replies) override;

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
  std::vector<TextLogprobs> logprobs_;
  std::vector<std::pair<std::string, std::string>> around_text_;
  std::vector<int32_t> prompt_ids_;  // A chat's prompt ids, kept until they are written.
  v1::Usage usage_;
};

}  // namespace drover
