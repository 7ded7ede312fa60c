#include "daemon/store/selection.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "lib/errors/failure.h"

namespace drover {
namespace {

constexpr auto kPreferredQuants =
    std::to_array<std::string_view>({"Q4_K_M", "Q4_K_S", "Q4_0", "MXFP4", "Q5_K_M", "Q5_K_S",
                                     "Q5_0", "Q6_K", "Q8_0", "IQ4_XS", "F16", "BF16"});
constexpr auto kSettingsFiles = std::to_array<std::string_view>(
    {"config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
     "additional_chat_templates/tool_use.jinja", "model.safetensors.index.json", "vocab.txt",
     "modules.json", "1_Pooling/config.json", "generation_config.json"});

// The path in upper case, without ".gguf" and without a shard suffix such as "-00001-of-00003".
std::string ModelKey(std::string_view path) {
  std::string key = absl::AsciiStrToUpper(path.substr(0, path.size() - 5));
  if (key.size() > 15 && key.substr(key.size() - 9, 4) == "-OF-") key.resize(key.size() - 15);
  return key;
}

// The last quantization that the name mentions.
std::string QuantOf(const std::string& key) {
  std::string quant = "GGUF";
  for (size_t at = 0; at < key.size(); ++at) {
    if (at > 0 && absl::ascii_isalnum(key[at - 1])) continue;
    size_t end = at;
    while (end < key.size() && (absl::ascii_isalnum(key[end]) || key[end] == '_')) ++end;
    const std::string word = key.substr(at, end - at);
    for (const std::string_view prefix : {"Q", "IQ", "TQ", "F", "FP", "BF", "MXFP"}) {
      if (word.starts_with(prefix) && word.size() > prefix.size() &&
          absl::ascii_isdigit(word[prefix.size()])) {
        quant = prefix == "FP" ? "F" + word.substr(2) : word;
      }
    }
  }
  return quant;
}

// For each quantization, the shards of the model with the shortest name.
std::map<std::string, std::vector<HubFile>> GgufModels(std::vector<HubFile> files) {
  std::ranges::sort(files, {},
                    [](const HubFile& file) { return std::pair(file.path.size(), file.path); });
  std::map<std::string, std::vector<HubFile>> models;
  for (const HubFile& file : files) {
    if (!absl::EndsWithIgnoreCase(file.path, ".gguf")) continue;
    const std::string key = ModelKey(file.path);
    if (absl::StrContains(key, "MMPROJ") || key.ends_with("IMATRIX")) continue;
    std::vector<HubFile>& parts = models[QuantOf(key)];
    if (parts.empty() || ModelKey(parts[0].path) == key) parts.push_back(file);
  }
  return models;
}

Selection SelectSafetensors(const std::vector<HubFile>& files, const std::string& quant) {
  Selection selection{.quant = quant};
  for (const HubFile& file : files) {
    if (std::ranges::count(kSettingsFiles, file.path) > 0) selection.settings.push_back(file);
    if (file.path.starts_with("model") && file.path.ends_with(".safetensors") &&
        !absl::StrContains(file.path, '/')) {
      selection.weights.push_back(file);
    }
  }
  return selection;
}

}  // namespace

absl::StatusOr<Selection> SelectFiles(const std::vector<HubFile>& files, const std::string& quant) {
  const auto models = GgufModels(files);
  if (quant.empty() && !models.empty()) {
    const auto best = std::ranges::min_element(models, {}, [](const auto& model) {
      return std::pair(std::ranges::find(kPreferredQuants, model.first), model.second[0].size);
    });
    return Selection{best->first, best->second};
  }
  if (const auto named =
          models.find(absl::StrReplaceAll(quant, {{"FP16", "F16"}, {"FP32", "F32"}}));
      named != models.end()) {
    return Selection{quant, named->second};
  }
  if (Selection import = SelectSafetensors(files, quant);
      !import.weights.empty() && !import.settings.empty()) {
    return import;
  }
  if (models.empty()) {
    return Failure(Reason::kModelInvalid,
                   "the repository has neither GGUF files nor safetensors with a config.json");
  }
  return Failure(Reason::kModelNotFound, "the repository has no ", quant, "; it has ",
                 absl::StrJoin(models, ", ",
                               [](std::string* out, const auto& model) { *out += model.first; }));
}

}  // namespace drover
