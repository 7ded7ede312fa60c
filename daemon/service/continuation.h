// Lets any daemon with the same model continue a reply, from what its stream has told the client.
// The daemon replays the reply's tokens through a new pipeline, and a worker resumes after them.

#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <string>

#include "absl/crc/crc32c.h"
#include "absl/status/status.h"
#include "absl/time/time.h"
#include "daemon/service/request.h"

namespace drover {

using Continuation = state::v1::Continuation;

// A random seed, random call ids, and the time now.
Continuation::Choices MakeChoices();

// The moment at which this box's local time is that of `choices`. A chat template then prints the
// same date as it first did, on any day and in any time zone.
absl::Time TemplateTime(const Continuation::Choices& choices);

// Parses the concatenated `continuation` of a stream's parts, which may be empty.
absl::Status ParseContinuation(const std::string& bytes, GenerateRequest& request);

// Makes the checks that need no model, and gives the request the sampling defaults that its reply
// began with.
absl::Status ApplyContinuation(GenerateRequest& request);

// These fail with CANNOT_CONTINUE, and pass a continuation that has no `start`.
absl::Status CheckSameModel(const GenerateRequest& request, const wire::ModelDescription& model);
absl::Status CheckSamePrompt(const Continuation& continuation, std::span<const int32_t> prompt,
                             const wire::Plan& plan);

// Follows one reply's tokens and output, and writes each delta's continuation.
class ContinuationWriter {
 public:
  // The request's sampling must have its model's defaults.
  ContinuationWriter(const GenerateRequest& request, const wire::ModelDescription& model,
                     std::span<const int32_t> prompt);

  // Brings a new pipeline to where the interrupted one was. `reply` has the continuation's ids and
  // their text. Fails unless they give the output that the client has.
  absl::Status Replay(const Continuation& continuation, const wire::TokenIds& reply,
                      ReplyPipeline& pipeline);

  void OnToken(int32_t id) { unsent_.add_ids(id); }
  // Sets the delta's `continuation`. `so_far` has the reply's usage and its count of resumes.
  void Complete(Delta& delta, const v1::Finish& so_far);

 private:
  void AddOutput(const Delta& delta);
  uint32_t OutputChecksum() const;

  Continuation unsent_;
  // Of the reasoning, the answer and the calls, so that it does not matter how deltas were cut.
  std::array<absl::crc32c_t, 3> checksums_{};
};

}  // namespace drover
