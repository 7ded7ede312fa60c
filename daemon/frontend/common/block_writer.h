#pragma once

#include "daemon/frontend/common/reply_relay.h"

namespace drover {

// The base of the writers for APIs in which one reply is a sequence of blocks. Each block is
// opened, extended and closed before the next begins. A whole reply takes the same steps as a
// stream.
class BlockWriter : public ReplyWriter {
 public:
  std::string Events(size_t index, const Delta& delta, const v1::Finish* finish) final;
  std::string Body(std::span<const WholeReply> replies) final;

 protected:
  struct Block {
    enum Kind { kReasoning, kText, kCall };

    Kind kind;
    size_t index;
    std::string text;  // So far. For a call, its arguments.
    std::string call_id;
    std::string name;
  };

  virtual void OnBegin() = 0;
  // Called before the text of the same delta.
  virtual void OnLogprobs(std::span<const wire::Token> /*tokens*/) {}
  virtual void OnOpen(const Block& block) = 0;
  virtual void OnPiece(const Block& block, const std::string& piece) = 0;
  // `cut` is set if a limit ended the reply inside this block.
  virtual void OnClose(const Block& block, bool cut) = 0;
  // Returns the body of the whole response.
  virtual std::string OnFinish(const v1::Finish& finish) = 0;

  // Calls OnBegin(), unless that has been done.
  void Begin();
  // Closes the open block, if there is one.
  void Close(bool at_limit);
  // Adds an event whose data has `type` and then `members`. Does nothing for a whole reply.
  void Send(std::string_view type, const OrderedJson& members);
  // The same, for data that is already JSON text and has its `type`.
  void SendText(std::string_view type, std::string_view json);
  std::string TakeEvents() { return std::exchange(events_, {}); }

 private:
  void Add(const Delta& delta);
  void AddText(Block::Kind kind, const std::string& piece);
  void Open(Block::Kind kind, const v1::ToolCall& call);
  void Extend(const std::string& piece);
  std::string End(const v1::Finish& finish);

  bool streaming_ = true;
  bool begun_ = false;
  size_t blocks_ = 0;
  std::optional<Block> open_;
  std::string events_;
};

}  // namespace drover
