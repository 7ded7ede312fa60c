// The internal form of a request and its reply, shared by the gRPC and HTTP APIs.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "absl/time/time.h"
#include "daemon/chat/reply/pipeline.h"
#include "daemon/pool/fair_share.h"
#include "daemon/service/request_images.h"
#include "drover/state/v1/continuation.pb.h"
#include "drover/v1/inference.pb.h"

namespace drover {

struct RawText {
  std::string text;
  bool add_special = true;
  bool parse_special = true;
  std::vector<int32_t> ids;  // Token ids to use unchanged, instead of `text`.
};

// An API's names for its endpoints and fields, so that errors use the names the client knows.
struct ApiNames {
  // Where each kind of work is served, such as "through Chat" or "at POST /v1/embeddings".
  std::string_view chat;
  std::string_view complete;
  std::string_view embed;
  std::string_view rerank;
  std::string_view decide;
  std::string_view inputs_field;                 // The inputs field of an embedding request.
  std::string_view ids_field;                    // The ids field of a detokenize request.
  std::string_view previous_field = "previous";  // The field with the ids of the previous turn.
};

struct RequestHead {
  std::string id;  // Printable characters only, so it is safe to log.
  std::string model;
  const ApiNames* names;  // Never null, and never destroyed.
  Claim claim;
  v1::CacheOptions cache;
  // Takes the place of the `idle_unload` of an on-demand model, until it is next unloaded.
  std::optional<absl::Duration> keep_alive;
};

struct GenerateRequest {
  RequestHead head;
  v1::ChatRequest chat;  // Its `model`, `priority` and `cache` are ignored in favor of `head`.
  // A raw prompt, instead of messages. The reply is then plain text, with no parsing of reasoning
  // or tool calls.
  std::optional<RawText> raw;
  ImageNames image_names;
  // Set if a message had a part that is neither text nor an image.
  struct Media {
    std::string kind;  // Such as "audio".
    std::string param;
  };
  std::optional<Media> media;
  // The reply may have a tool call in pieces, and one that a limit cuts off.
  bool calls_in_pieces = false;
  // With `logprobs`, the prompt's tokens get theirs too.
  bool prompt_logprobs = false;
  // Tokens of reasoning and tool calls, and the end token, have no logprobs.
  bool answer_logprobs_only = false;
  // The reply ends, and has no tokens, as soon as the model has read the prompt.
  bool prefill_only = false;
  // Like `return_token_ids`, but an engine without ids returns none, and is not refused. A request
  // with images returns none either.
  bool ids_if_any = false;
  // Each delta gets its `continuation`, if the model can resume.
  bool continuable = false;
  // A delta is passed on only if the reply can be continued after it. So a model that cannot resume
  // gives its whole reply at the end.
  bool only_continuable_deltas = false;
  // With a `start`, the reply goes on after its `ids`. It has not been checked.
  state::v1::Continuation continuation;
};

// Receives a reply. The callbacks may run on any thread, but calls to on_delta and on_end never
// overlap.
struct ReplySink {
  // Empty if the reply is not streamed. Returns false if the client is too far behind, which ends
  // the request.
  std::function<bool(Delta)> on_delta;
  // Called exactly once, with any output that has not been passed to on_delta.
  std::function<void(Delta, absl::StatusOr<v1::Finish>)> on_end;
  // Optional. Called when the request has been validated against its model, and is about to wait
  // for a slot. May be called more than once.
  std::function<void()> on_accepted;
  // Optional. Called whenever a reply that has had a slot has been silent for `stream_keepalive`.
  std::function<void()> on_silence;
  // Optional. Called with the prompt's token counts, before the first delta.
  std::function<void(const v1::Usage&)> on_started;
};

template <typename Result>
using Done = std::function<void(absl::StatusOr<Result>)>;

// Ends a request early. Safe on any thread, and at any time.
using CancelHandle = std::function<void()>;

}  // namespace drover
