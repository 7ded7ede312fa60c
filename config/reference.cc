#include "config/reference.h"

#include <algorithm>
#include <functional>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"
#include "lib/text/gguf_names.h"
#include "lib/text/percent.h"

namespace drover {
namespace {

constexpr std::string_view kBeforeMmproj = ", with the mmproj ";

bool IsPlainChar(char c) { return absl::ascii_isalnum(c) || c == '-' || c == '_' || c == '.'; }

bool IsPlainName(std::string_view name) {
  return !name.empty() && name.size() <= 128 && name[0] != '.' &&
         std::ranges::all_of(name, IsPlainChar);
}

bool ConsumeAnyCase(std::string_view& text, std::string_view prefix) {
  const bool found = absl::StartsWithIgnoreCase(text, prefix);
  if (found) text.remove_prefix(prefix.size());
  return found;
}

bool ConsumeHubAddress(std::string_view& source) {
  std::string_view rest = source;
  for (const char* optional : {"https://", "http://", "www."}) ConsumeAnyCase(rest, optional);
  if (!ConsumeAnyCase(rest, "huggingface.co/") && !ConsumeAnyCase(rest, "hf.co/")) return false;
  source = rest;
  return true;
}

// Removes the part that starts with `mark`, up to `other` or the end, and returns it with the mark.
std::string TakePart(std::string& text, char mark, char other) {
  const size_t start = text.find(mark);
  if (start == std::string::npos) return "";
  std::string part = text.substr(start, text.find(other, start) - start);
  text.erase(start, part.size());
  return part;
}

// "Qwen3-4B-UD-Q4_K_XL.gguf" in the repository "Qwen3-4B-GGUF" gives "UD-Q4_K_XL".
std::string QuantOfFile(std::string_view file, std::string_view repo) {
  const std::string model(absl::StripSuffix(absl::AsciiStrToUpper(repo), "-GGUF"));
  const std::string stem = QuantOfPath(file);
  std::string_view quant = stem;
  for (const char* separator : {"-", "."}) absl::ConsumePrefix(&quant, model + separator);
  return std::string(quant);
}

// The hub's pages are OWNER/REPO/tree/REVISION, and OWNER/REPO/{blob,resolve}/REVISION/FILE.
bool ReadPage(const std::vector<std::string>& parts, ModelReference& reference) {
  if (parts.size() < 4 || (parts[2] != "tree" && parts[2] != "blob" && parts[2] != "resolve"))
    return false;
  reference.revision = PercentDecoded(parts[3]);
  if (const std::string file = PercentDecoded(parts.back());
      parts.size() > 4 && absl::EndsWithIgnoreCase(file, ".gguf")) {
    const std::string folder =
        PercentDecoded(absl::StrJoin(parts.begin() + 4, parts.end() - 1, "/"));
    // A folder that is named after the quantization adds nothing.
    reference.quant = folder.empty() || QuantOfPath(file).ends_with("-" + QuantOfPath(folder))
                          ? QuantOfFile(file, parts[1])
                          : QuantOfPath(absl::StrCat(folder, "/", file));
  }
  return true;
}

bool IsRevision(std::string_view revision) {
  const std::vector<std::string_view> parts = absl::StrSplit(revision, '/');
  return revision.size() <= 100 && std::ranges::all_of(parts, IsPlainName);
}

std::string WithTags(std::string name, const ModelReference& reference) {
  if (!reference.revision.empty()) absl::StrAppend(&name, "@", reference.revision);
  if (!reference.quant.empty()) absl::StrAppend(&name, ":", reference.quant);
  return name;
}

}  // namespace

std::string QuantOfPath(std::string_view path) {
  std::string quant = GgufStem(path);
  std::ranges::replace_if(quant, std::not_fn(IsPlainChar), '-');
  return quant;
}

std::string ModelReference::DefaultName() const {
  std::string name = repo.empty() ? path.filename().string() : repo.substr(repo.find('/') + 1);
  if (absl::EndsWithIgnoreCase(name, ".gguf")) name.resize(name.size() - 5);
  return WithTags(std::move(name), *this);
}

std::string ModelReference::ToString() const { return WithTags("hf:" + repo, *this); }

bool IsHubReference(std::string_view source) {
  return absl::StartsWithIgnoreCase(source, "hf:") || ConsumeHubAddress(source);
}

absl::StatusOr<ModelReference> ParseHubReference(std::string_view source) {
  std::string_view rest = source;
  const bool is_url = ConsumeHubAddress(rest);
  if (is_url) rest = absl::StripSuffix(rest.substr(0, rest.find_first_of("?#")), "/");
  if (!is_url) ConsumeAnyCase(rest, "hf:");
  std::string path(rest);
  const std::string revision = TakePart(path, '@', ':');
  const std::string quant = TakePart(path, ':', '@');
  ModelReference reference{.quant = GgufStem(absl::StripPrefix(quant, ":")),
                           .revision = std::string(absl::StripPrefix(revision, "@"))};
  const std::vector<std::string> parts = absl::StrSplit(path, '/');
  if ((parts.size() != 2 && !(is_url && ReadPage(parts, reference))) || !IsPlainName(parts[0]) ||
      !IsPlainName(parts[1]) ||
      (!(quant + reference.quant).empty() && !IsPlainName(reference.quant)) ||
      (!(revision + reference.revision).empty() && !IsRevision(reference.revision))) {
    return Failure(Reason::kInvalidArgument, "the reference ", Quoted(source),
                   " must be hf:OWNER/REPO[@REVISION][:QUANT], or a model's URL on Hugging Face");
  }
  reference.repo = absl::StrCat(parts[0], "/", parts[1]);
  if (reference.revision == "main") reference.revision.clear();
  if (reference.quant == "LATEST") reference.quant.clear();  // Ollama's clients add this.
  return reference;
}

std::string SourceKey(std::string_view source, std::string_view mmproj) {
  return absl::StrCat(source, mmproj.empty() ? "" : kBeforeMmproj, mmproj);
}

absl::StatusOr<ModelReference> ParseSourceKey(std::string_view key) {
  const size_t end = key.find(kBeforeMmproj);
  absl::StatusOr<ModelReference> reference = ParseReference(key.substr(0, end));
  if (reference.ok() && end != std::string_view::npos)
    reference->mmproj = key.substr(end + kBeforeMmproj.size());
  return reference;
}

std::string WithHubPrefix(std::string_view source, const std::filesystem::path& folder) {
  std::error_code error;
  const bool means_hub =
      !IsHubReference(source) && !absl::EndsWithIgnoreCase(source, ".gguf") &&
      ParseHubReference(source).ok() &&
      !std::filesystem::exists(folder / source.substr(0, source.find('/')), error);
  return absl::StrCat(means_hub ? "hf:" : "", source);
}

absl::StatusOr<ModelReference> ParseReference(std::string_view source) {
  if (IsHubReference(source)) return ParseHubReference(source);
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
