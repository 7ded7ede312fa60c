#include "lib/text/gguf_names.h"

#include <algorithm>
#include <array>
#include <tuple>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"

namespace drover {
namespace {

struct GgufName {
  std::string model;  // Its letters and digits, without the words that tell only the file's kind.
  std::string type;   // Such as "Q4_K_M".
};

bool IsTypeWord(std::string_view word) {
  return std::ranges::any_of(std::array{"Q", "IQ", "TQ", "F", "FP", "BF", "MXFP"},
                             [&](std::string_view prefix) {
                               return word.starts_with(prefix) && word.size() > prefix.size() &&
                                      absl::ascii_isdigit(word[prefix.size()]);
                             });
}

GgufName ReadName(std::string_view path) {
  constexpr auto kFillers =
      std::to_array<std::string_view>({"MMPROJ", "MODEL", "GGML", "GGUF", "UD", "I1"});
  const std::string stem = GgufStem(path.substr(path.rfind('/') + 1));
  GgufName name;
  for (const std::string_view part : absl::StrSplit(stem, absl::ByAnyChar("-. "))) {
    // A type has underscores of its own, so it takes the rest of the part.
    for (const std::string_view word : absl::StrSplit(part, '_')) {
      if (IsTypeWord(word)) {
        name.type = absl::StrReplaceAll(std::string_view(word.begin(), part.end()), {{"FP", "F"}});
        break;
      }
      if (std::ranges::count(kFillers, word) == 0) name.model += word;
    }
  }
  return name;
}

}  // namespace

std::string GgufStem(std::string_view file) {
  std::string stem(absl::StripSuffix(absl::AsciiStrToUpper(file), ".GGUF"));
  if (stem.size() > 15 && stem.substr(stem.size() - 9, 4) == "-OF-") stem.resize(stem.size() - 15);
  return stem;
}

bool IsProjectorName(std::string_view file) {
  return absl::EndsWithIgnoreCase(file, ".gguf") &&
         absl::StrContainsIgnoreCase(file.substr(file.rfind('/') + 1), "mmproj");
}

std::optional<size_t> ChooseProjector(std::string_view model, std::span<const std::string> files,
                                      bool any_name) {
  const GgufName wanted = ReadName(model);
  const bool alone = std::ranges::all_of(files, [&](const std::string& file) {
    return !absl::EndsWithIgnoreCase(file, ".gguf") || IsProjectorName(file) ||
           ReadName(file).model == wanted.model;
  });
  std::vector<std::string_view> types = {"F16", "BF16", "F32"};
  types.insert(std::ranges::count(types, wanted.type) > 0 ? types.end() : types.begin(), "Q8_0");
  std::vector<std::tuple<int, ptrdiff_t, std::string_view, size_t>> ranked;
  for (size_t i = 0; i < files.size(); ++i) {
    if (!IsProjectorName(files[i]) || files[i] == model) continue;
    const GgufName name = ReadName(files[i]);
    const bool unnamed = name.model.empty();
    const int distance = unnamed ? 1 : name.model == wanted.model ? 0 : 2;
    if (any_name || distance == 0 || (unnamed && alone))
      ranked.emplace_back(distance, std::ranges::find(types, name.type) - types.begin(), files[i],
                          i);
  }
  if (ranked.empty()) return std::nullopt;
  return std::get<3>(std::ranges::min(ranked));
}

}  // namespace drover
