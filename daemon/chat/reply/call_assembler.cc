#include "daemon/chat/reply/call_assembler.h"

#include "daemon/chat/grammar/validator.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {

absl::Status CheckReplyJson(std::string_view json, const OrderedJson& schema,
                            std::string_view what) {
  const absl::StatusOr<OrderedJson> value = ParseJson(json, "it");
  const std::string problem =
      value.ok() ? Validator(schema).Problem(*value) : std::string(value.status().message());
  if (problem.empty()) return absl::OkStatus();
  return Failure(Reason::kInvalidReply, "the model wrote ", what,
                 " that does not fit its schema: ", problem, "; try again with another seed");
}

absl::Status CallAssembler::Add(const ReplyPart& part, std::vector<v1::ToolCall>& out) {
  if (part.kind == ReplyPart::kCallStart) {
    if (FindTool(tools_, part.text) == nullptr) {
      return Failure(Reason::kInvalidReply, "the model called ", Quoted(part.text),
                     ", which is not among the tools that it may call");
    }
    call_.Clear();
    call_.set_index(finished_);
    call_.set_id(ToolCallId(first_id_ + finished_));
    call_.set_name(part.text);
    if (in_pieces_) out.push_back(call_);
  } else if (part.kind == ReplyPart::kArguments) {
    *call_.mutable_arguments() += part.text;
    if (!in_pieces_) return absl::OkStatus();
    if (out.empty()) out.emplace_back().set_index(finished_);
    *out.back().mutable_arguments() += part.text;
  } else {
    RETURN_IF_ERROR(CheckReplyJson(call_.arguments(), FindTool(tools_, call_.name())->parameters,
                                   "a call of " + call_.name()));
    ++finished_;
    if (!in_pieces_) out.push_back(std::move(call_));
  }
  return absl::OkStatus();
}

}  // namespace drover
