#pragma once

#include <functional>

#include "daemon/frontend/common/block_writer.h"
#include "daemon/frontend/responses/response_request.h"

namespace drover {

// Formats a reply as a response of OpenAI's Responses API.
class ResponseWriter final : public BlockWriter {
 public:
  // Is given the finished response before the client is, and returns whether it was stored.
  using Store = std::function<bool(std::shared_ptr<const StoredResponse>)>;

  // `unread` are the request's fields that have no effect. `store` may be empty.
  ResponseWriter(ResponseRequest request, const std::string& model, std::vector<std::string> unread,
                 Store store, absl::Time created = absl::Now());

  std::string KeepAlive() override;
  std::string FailureEvents(const HttpError& error) override;

  // The rest is for a background response. Its events are made anew for each client, so they depend
  // only on what the journal holds.
  //
  // Leaves out the events up to this sequence number.
  void SkipThrough(int64_t sequence_number) { skipped_through_ = sequence_number; }
  void SetEndTime(absl::Time time) { end_time_ = time; }
  std::string QueuedEvents();
  std::string CancelEvents();
  // The response so far. If it has not ended, its body has this status.
  std::shared_ptr<const StoredResponse> Snapshot(std::string_view status);

 private:
  void OnBegin() override;
  void OnLogprobs(std::span<const wire::Token> tokens) override;
  void OnOpen(const Block& block) override;
  void OnPiece(const Block& block, const std::string& piece) override;
  void OnClose(const Block& block, bool cut) override;
  std::string OnFinish(const v1::Finish& finish) override;

  std::string_view TypeOf(const Block& block) const;
  // The open item as it is now, with `part` as its content.
  OrderedJson Item(const Block& block, std::string_view status, const OrderedJson& part) const;
  OrderedJson Part(const Block& block) const;
  // The response as text. `outcome` has its status, and replaces the other fields that it has.
  std::string Response(const OrderedJson& outcome) const;

  void SendNumbered(std::string_view type, const OrderedJson& members);
  void SendItemEvent(std::string_view type, const Block& block, const OrderedJson& members);
  void SendResponse(std::string_view type, std::string_view response);

  std::map<std::string, ClientTool> tools_;
  std::shared_ptr<StoredResponse> response_;
  std::string fixed_;  // The JSON text of the members that never change.
  std::vector<std::string> unread_;
  Store store_;
  bool background_;
  int64_t sequence_number_ = 0;
  int64_t skipped_through_ = -1;
  std::optional<absl::Time> end_time_;

  // Of the open item:
  std::string item_id_;
  CustomInput custom_input_;
  std::vector<wire::Token> tokens_;
  size_t tokens_sent_ = 0;
};

}  // namespace drover
