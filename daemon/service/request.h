// The one form of a request and its reply, whichever API it came through.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/reply/pipeline.h"
#include "drover/v1/inference.pb.h"

namespace drover {

struct RawText {
  std::string text;
  bool add_special = true;
  bool parse_special = true;
};

struct RequestHead {
  std::string id;  // Printable.
  std::string model;
};

struct GenerateRequest {
  RequestHead head;
  v1::ChatRequest chat;  // Its `model` is not used.
  // In place of messages. The reply is then plain text, with no reasoning and no calls.
  std::optional<RawText> raw;
};

// Called from any thread, one call at a time.
struct ReplySink {
  // Absent for a whole reply. False means that the client is too far behind, and ends the request.
  std::function<bool(Delta)> on_delta;
  // Exactly once, with what on_delta has not been given.
  std::function<void(Delta, absl::StatusOr<v1::Finish>)> on_end;
};

template <typename Result>
using Done = std::function<void(absl::StatusOr<Result>)>;

// Ends a request early. Safe on any thread, and at any time.
using CancelHandle = std::function<void()>;

}  // namespace drover
