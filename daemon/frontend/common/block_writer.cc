#include "daemon/frontend/common/block_writer.h"

#include "daemon/frontend/common/reply_json.h"

namespace drover {

std::string BlockWriter::Events(size_t /*index*/, const Delta& delta, const v1::Finish* finish) {
  Add(delta);
  if (finish != nullptr) End(*finish);
  return TakeEvents();
}

std::string BlockWriter::Body(std::span<const WholeReply> replies) {
  streaming_ = false;
  Add(replies[0].reply);
  return End(replies[0].finish);
}

void BlockWriter::Begin() {
  if (!std::exchange(begun_, true)) OnBegin();
}

void BlockWriter::Send(std::string_view type, const OrderedJson& members) {
  if (!streaming_) return;
  OrderedJson event = {{"type", type}};
  event.update(members);
  SendText(type, Dump(event));
}

void BlockWriter::SendText(std::string_view type, std::string_view json) {
  if (streaming_) events_ += NamedEvent(type, json);
}

void BlockWriter::Add(const Delta& delta) {
  Begin();
  OnLogprobs(delta.tokens);
  // The rest of the open call was written before anything else in this delta.
  std::span<const v1::ToolCall> calls = delta.calls;
  for (; !calls.empty() && calls[0].name().empty(); calls = calls.subspan(1))
    Extend(calls[0].arguments());
  AddText(Block::kReasoning, delta.reasoning);
  AddText(Block::kText, delta.text);
  for (const v1::ToolCall& call : calls) {
    Open(Block::kCall, call);
    Extend(call.arguments());
  }
}

void BlockWriter::AddText(Block::Kind kind, const std::string& piece) {
  if (piece.empty()) return;
  if (!open_ || open_->kind != kind) Open(kind, {});
  Extend(piece);
}

void BlockWriter::Open(Block::Kind kind, const v1::ToolCall& call) {
  Close(/*at_limit=*/false);
  OnOpen(open_.emplace(Block{kind, blocks_++, "", call.id(), call.name()}));
}

void BlockWriter::Extend(const std::string& piece) {
  if (piece.empty() || !open_) return;
  open_->text += piece;
  OnPiece(*open_, piece);
}

void BlockWriter::Close(bool at_limit) {
  if (!open_) return;
  OnClose(*open_, open_->kind == Block::kCall ? !OrderedJson::accept(open_->text) : at_limit);
  open_.reset();
}

std::string BlockWriter::End(const v1::Finish& finish) {
  Close(finish.reason() == v1::FINISH_REASON_LENGTH);
  return OnFinish(finish);
}

}  // namespace drover
