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

std::optional<absl::Status> RunLlamaCommand(const std::vector<std::string>& args) {
  if (args.size() > 1) return NoLlama();
  if (args.size() == 1 && args[0] == "backends") return absl::OkStatus();
  return std::nullopt;
}

}  // namespace drover
