#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "daemon/chat/tools/call_reader.h"

namespace drover {

// Checks that `json` fits the schema. `what` names it in the INVALID_REPLY error.
absl::Status CheckReplyJson(std::string_view json, const OrderedJson& schema,
                            std::string_view what);

// Turns the parser's parts of tool calls into calls for the client, and checks each finished call
// against its tool.
class CallAssembler {
 public:
  // With `in_pieces`, arguments are passed on as they come. Otherwise only whole calls are. `tools`
  // must outlive the assembler.
  CallAssembler(const std::vector<Tool>& tools, uint64_t first_id, bool in_pieces)
      : tools_(tools), first_id_(first_id), in_pieces_(in_pieces) {}

  // A piece of the last call in `out` is joined to it. Fails with INVALID_REPLY.
  absl::Status Add(const ReplyPart& part, std::vector<v1::ToolCall>& out);

  int finished() const { return finished_; }

 private:
  const std::vector<Tool>& tools_;
  uint64_t first_id_;
  bool in_pieces_;
  int finished_ = 0;
  v1::ToolCall call_;
};

}  // namespace drover
