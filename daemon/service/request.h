// The one form of a request and its reply, whichever API it came through.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/chat/reply/pipeline.h"
#include "drover/v1/inference.pb.h"

namespace drover {

struct RawText {
  std::string text;
  bool add_special = true;
  bool parse_special = true;
  std::vector<int32_t> ids;  // In place of the text, and used as they are.
};

// What an API calls things, so that an error message can speak the client's own language.
struct ApiNames {
  // Where each kind of work is served, such as "through Chat" or "at POST /v1/embeddings".
  std::string_view chat;
  std::string_view complete;
  std::string_view embed;
  std::string_view rerank;
  std::string_view decide;
  std::string_view inputs_field;  // Of an embedding request.
  std::string_view ids_field;     // Of a request to detokenize.
};

struct RequestHead {
  std::string id;  // Printable.
  std::string model;
  const ApiNames* names;  // Never null, and never destroyed.
};

struct GenerateRequest {
  RequestHead head;
  v1::ChatRequest chat;  // Its `model` is not used.
  // In place of messages. The reply is then plain text, with no reasoning and no calls.
  std::optional<RawText> raw;
  // Set if a message had a part that is not text.
  struct Media {
    std::string kind;  // Such as "an image".
    std::string param;
  };
  std::optional<Media> media;
};

// Called from any thread; on_delta and on_end one call at a time.
struct ReplySink {
  // Absent for a whole reply. False means that the client is too far behind, and ends the request.
  std::function<bool(Delta)> on_delta;
  // Exactly once, with what on_delta has not been given.
  std::function<void(Delta, absl::StatusOr<v1::Finish>)> on_end;
  // Optional. The request is valid for its model, and now waits for a slot. May come again.
  std::function<void()> on_accepted;
};

template <typename Result>
using Done = std::function<void(absl::StatusOr<Result>)>;

// Ends a request early. Safe on any thread, and at any time.
using CancelHandle = std::function<void()>;

}  // namespace drover
