#include "config/reference.h"

#include <algorithm>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"

namespace drover {
namespace {

bool IsPlainName(std::string_view name) {
  const auto plain = [](char c) {
    return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.';
  };
  return !name.empty() && name.size() <= 128 && name[0] != '.' && std::ranges::all_of(name, plain);
}

}  // namespace

std::string ModelReference::DefaultName() const {
  std::string name = repo.empty() ? path.filename().string() : repo.substr(repo.find('/') + 1);
  if (absl::EndsWithIgnoreCase(name, ".gguf")) name.resize(name.size() - 5);
  return quant.empty() ? name : name + ":" + quant;
}

bool IsHubReference(std::string_view source) { return absl::StartsWithIgnoreCase(source, "hf:"); }

absl::StatusOr<ModelReference> ParseReference(std::string_view source) {
  if (IsHubReference(source)) {
    const std::vector<std::string_view> halves = absl::StrSplit(source.substr(3), ':');
    const std::vector<std::string_view> names = absl::StrSplit(halves[0], '/');
    if (names.size() != 2 || !std::ranges::all_of(names, IsPlainName) || halves.size() > 2 ||
        (halves.size() == 2 && !IsPlainName(halves[1]))) {
      return Failure(Reason::kInvalidArgument, "the reference ", Quoted(source),
                     " must be hf:OWNER/REPO or hf:OWNER/REPO:QUANT");
    }
    return ModelReference{.repo = std::string(halves[0]),
                          .quant = halves.size() == 2 ? absl::AsciiStrToUpper(halves[1]) : ""};
  }
  if (source.empty() || absl::StrContains(source, "://")) {
    return Failure(Reason::kInvalidArgument, "the model ", Quoted(source),
                   " must be a GGUF file, a folder of safetensors, or hf:OWNER/REPO[:QUANT]");
  }
  ModelReference reference{.path = source};
  std::error_code error;
  const size_t colon = source.rfind(':');
  if (colon != std::string_view::npos && IsPlainName(source.substr(colon + 1)) &&
      std::filesystem::is_directory(source.substr(0, colon), error) &&
      !std::filesystem::exists(source, error)) {
    reference.path = source.substr(0, colon);
    reference.quant = absl::AsciiStrToUpper(source.substr(colon + 1));
  }
  reference.path = std::filesystem::absolute(reference.path).lexically_normal();
  if (!reference.path.has_filename()) reference.path = reference.path.parent_path();
  return reference;
}

}  // namespace drover
