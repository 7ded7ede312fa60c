#include "daemon/service/continuation.h"

#include <random>

#include "absl/strings/str_cat.h"
#include "config/sampling.h"
#include "daemon/service/plan.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr std::string_view kContinuationField = "continuation";
constexpr absl::CivilSecond kEpoch(1970);

absl::Status Malformed() {
  return BadParam(kContinuationField,
                  "is not what a stream's parts gave; concatenate the `continuation` of ",
                  "every part, in order and from the first");
}

template <typename... Parts>
absl::Status CannotContinue(const Parts&... why) {
  return WithParam(Failure(Reason::kCannotContinue, "the reply cannot be continued: ", why...),
                   kContinuationField);
}

// Drover runs only on little-endian machines, so this is the same on all.
uint32_t ChecksumOf(std::span<const int32_t> ids) {
  return static_cast<uint32_t>(
      absl::ComputeCrc32c({reinterpret_cast<const char*>(ids.data()), ids.size_bytes()}));
}

// Copies the settings that a model can have defaults for, where `to` has none.
void FillDefaults(const v1::Sampling& from, v1::Sampling& to) {
  for (const SamplingField& field : SamplingFields()) {
    if (const std::optional<double> value = field.Get(from); value && !field.Get(to))
      field.Set(to, *value);
  }
  if (from.has_max_tokens() && !to.has_max_tokens()) to.set_max_tokens(from.max_tokens());
}

}  // namespace

Continuation::Choices MakeChoices() {
  std::random_device random;
  Continuation::Choices choices;
  // A 32-bit seed, so that a client that parses JSON numbers as doubles gets it exactly.
  choices.set_seed(random());
  choices.set_first_call_id(uint64_t{random()} << 31 ^ random());
  choices.set_local_seconds(absl::ToCivilSecond(absl::Now(), absl::LocalTimeZone()) - kEpoch);
  return choices;
}

absl::Time TemplateTime(const Continuation::Choices& choices) {
  return absl::FromCivil(kEpoch + choices.local_seconds(), absl::LocalTimeZone());
}

absl::Status ParseContinuation(const std::string& bytes, GenerateRequest& request) {
  request.continuable = true;
  if (bytes.empty()) return absl::OkStatus();
  Continuation& parsed = request.continuation;
  return parsed.ParseFromString(bytes) && parsed.has_start() ? absl::OkStatus() : Malformed();
}

absl::Status ApplyContinuation(GenerateRequest& request) {
  const Continuation& continuation = request.continuation;
  if (!continuation.has_start()) return absl::OkStatus();
  const auto within = [](int64_t value, int64_t low, int64_t high) {
    return value >= low && value <= high;
  };
  if (!continuation.has_choices() || !continuation.has_output() ||
      !within(continuation.choices().local_seconds(), absl::CivilSecond(1969) - kEpoch,
              absl::CivilSecond(10'000) - kEpoch) ||
      !within(continuation.ids_size(), 1, wire::kMaxTokenCount) ||
      !within(continuation.resumes(), 0, 1 << 30) ||
      !within(continuation.start().cached_tokens(), 0, wire::kMaxTokenCount))
    return Malformed();
  FillDefaults(continuation.start().sampling(), *request.chat.mutable_sampling());
  return absl::OkStatus();
}

absl::Status CheckSameModel(const GenerateRequest& request, const wire::ModelDescription& model) {
  if (!request.continuation.has_start()) return absl::OkStatus();
  if (request.continuation.start().model() != model.fingerprint() || !model.can_resume() ||
      model.input() != wire::INPUT_UNSPECIFIED) {
    return CannotContinue("it was begun by another model, or another file or quantization of it; ",
                          "ask a daemon that has that one, or start again without `continuation`");
  }
  return CheckTokenIds(request.continuation.ids(), kContinuationField, model);
}

absl::Status CheckSamePrompt(const Continuation& continuation, std::span<const int32_t> prompt,
                             const wire::Plan& plan) {
  if (!continuation.has_start()) return absl::OkStatus();
  if (continuation.start().prompt() != ChecksumOf(prompt)) {
    return CannotContinue("it was begun with another prompt; send the same request, to a model ",
                          "with the same chat template and system prompt");
  }
  if (continuation.ids_size() < plan.max_tokens()) return absl::OkStatus();
  return CannotContinue("it already has ", continuation.ids_size(),
                        " tokens, and `max_tokens` and this model's context allow ",
                        plan.max_tokens());
}

ContinuationWriter::ContinuationWriter(const GenerateRequest& request,
                                       const wire::ModelDescription& model,
                                       std::span<const int32_t> prompt) {
  if (request.continuation.has_start()) return;
  *unsent_.mutable_choices() = request.continuation.choices();
  Continuation::Start& start = *unsent_.mutable_start();
  start.set_model(model.fingerprint());
  start.set_prompt(ChecksumOf(prompt));
  FillDefaults(request.chat.sampling(), *start.mutable_sampling());
}

absl::Status ContinuationWriter::Replay(const Continuation& continuation,
                                        const wire::TokenIds& reply, ReplyPipeline& pipeline) {
  for (int i = 0; i < reply.ids_size() && !pipeline.finished(); ++i) {
    wire::Token token;
    token.set_id(reply.ids(i));
    token.set_text(reply.pieces(i));
    Delta delta;
    pipeline.Push(token, delta);
    AddOutput(delta);
  }
  if (!pipeline.finished() && OutputChecksum() == continuation.output()) return absl::OkStatus();
  return CannotContinue("its tokens do not give the output that was sent; a part's `continuation` ",
                        "is missing, or the request's or the model's settings have changed");
}

void ContinuationWriter::Complete(Delta& delta, const v1::Finish& so_far) {
  AddOutput(delta);
  unsent_.set_output(OutputChecksum());
  if (so_far.resumes() > 0) unsent_.set_resumes(so_far.resumes());
  if (unsent_.has_start())
    unsent_.mutable_start()->set_cached_tokens(so_far.usage().cached_tokens());
  delta.continuation = unsent_.SerializeAsString();
  unsent_.Clear();
}

void ContinuationWriter::AddOutput(const Delta& delta) {
  checksums_[0] = absl::ExtendCrc32c(checksums_[0], delta.reasoning);
  checksums_[1] = absl::ExtendCrc32c(checksums_[1], delta.text);
  for (const v1::ToolCall& call : delta.calls) {
    checksums_[2] =
        absl::ExtendCrc32c(checksums_[2], absl::StrCat(call.id(), call.name(), call.arguments()));
  }
}

uint32_t ContinuationWriter::OutputChecksum() const {
  uint32_t all = 0;
  for (const absl::crc32c_t one : checksums_) all = all * 31 + static_cast<uint32_t>(one);
  return all;
}

}  // namespace drover
