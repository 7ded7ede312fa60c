#pragma once

#include "absl/time/time.h"
#include "daemon/frontend/common/reply_relay.h"

namespace drover {

// Formats a reply as Ollama does: one JSON object, or a stream with one on each line.
class LineWriter final : public ReplyWriter {
 public:
  // `model` is the name as the client wrote it. `chat` is false for /api/generate. `unread` are the
  // request's fields that have no effect.
  LineWriter(std::string model, bool chat, std::vector<std::string> unread)
      : model_(std::move(model)), chat_(chat), unread_(std::move(unread)) {}

  std::string Events(size_t index, const Delta& delta, const v1::Finish* finish) override;
  std::string KeepAlive() override;
  std::string FailureEvents(const HttpError& error) override;
  std::string Body(std::span<const WholeReply> replies) override;

  // An object with the content of `delta`. It is the last one if it has a `done_reason`.
  OrderedJson Object(const Delta& delta, std::string_view done_reason = "") const;

 private:
  void KeepIds(const Delta& delta);
  OrderedJson LastObject(const Delta& delta, const v1::Finish& finish) const;

  std::string model_;
  bool chat_;
  std::vector<std::string> unread_;
  std::vector<int32_t> context_;  // The ids of the prompt and of the reply.
};

// The body of an error response, and the last line of a stream that fails.
std::string OllamaError(const HttpError& error);

std::string OllamaTime(absl::Time time);

}  // namespace drover
