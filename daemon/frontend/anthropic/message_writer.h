#pragma once

#include "daemon/frontend/common/block_writer.h"

namespace drover {

// Formats a reply as a message of Anthropic's API.
class MessageWriter final : public BlockWriter {
 public:
  // `unread` are the request's fields that have no effect.
  MessageWriter(const GenerateRequest& request, std::string model, std::vector<std::string> unread);

  void OnStarted(const v1::Usage& prompt) override;
  std::string KeepAlive() override;
  std::string FailureEvents(const HttpError& error) override;

 private:
  void OnBegin() override;
  void OnOpen(const Block& block) override;
  void OnPiece(const Block& block, const std::string& piece) override;
  void OnClose(const Block& block, bool cut) override;
  std::string OnFinish(const v1::Finish& finish) override;

  const char* StopReason(const v1::Finish& finish) const;

  v1::Sampling sampling_;
  bool prefill_only_;
  std::vector<std::string> unread_;
  OrderedJson message_;
};

// The body of an error response, and the data of an `error` event.
std::string AnthropicError(const HttpError& error);

}  // namespace drover
