#include "llama_support.h"

namespace drover {
namespace {

absl::Status NoLlama() {
  return absl::UnimplementedError(
      "this build has no llama.cpp, and serves only vendors' runners and servers");
}

}  // namespace

absl::StatusOr<std::unique_ptr<Engine>> OpenLlama(const wire::Setup& /*setup*/) {
  return NoLlama();
}

absl::StatusOr<wire::OneOffReport> RunOneOffCommand(const wire::OneOffCommand& command,
                                                    const OneOffProgress& /*progress*/) {
  if (!command.has_list_backends()) return NoLlama();
  wire::OneOffReport none;
  none.mutable_backends();
  return none;
}

}  // namespace drover
