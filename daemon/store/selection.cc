#include "daemon/store/selection.h"

#include <algorithm>
#include <array>
#include <map>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "config/reference.h"
#include "lib/errors/failure.h"
#include "lib/text/gguf_names.h"

namespace drover {
namespace {

constexpr auto kPreferredQuants =
    std::to_array<std::string_view>({"Q4_K_M", "Q4_K_S", "Q4_0", "MXFP4", "Q5_K_M", "Q5_K_S",
                                     "Q5_0", "Q6_K", "Q8_0", "IQ4_XS", "F16", "BF16"});
constexpr auto kSettingsFiles = std::to_array<std::string_view>(
    {"config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja",
     "additional_chat_templates/tool_use.jinja", "model.safetensors.index.json", "vocab.txt",
     "modules.json", "1_Pooling/config.json", "generation_config.json", "chat_template.json",
     "preprocessor_config.json"});

// The names of draft models for speculative decoding, which lie beside the model that they are for.
constexpr auto kDraftPrefixes =
    std::to_array<std::string_view>({"MTP-", "EAGLE3-", "DFLASH-", "DSPARK-"});

// A GGUF model, in one file or in several.
struct GgufModel {
  std::string key;   // GgufStem() of its path.
  std::string stem;  // The same without folders.
  std::vector<HubFile> parts;
};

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

bool IsCompanion(const GgufModel& model) {
  return absl::StrContains(model.key, "MMPROJ") || model.key.ends_with("IMATRIX") ||
         std::ranges::any_of(kDraftPrefixes, [&](std::string_view prefix) {
           return model.stem.starts_with(prefix);
         });
}

// The shortest names come first.
std::vector<GgufModel> GgufModels(std::vector<HubFile> files) {
  std::ranges::sort(files, {},
                    [](const HubFile& file) { return std::pair(file.path.size(), file.path); });
  std::vector<GgufModel> models;
  for (const HubFile& file : files) {
    if (!absl::EndsWithIgnoreCase(file.path, ".gguf")) continue;
    const std::string key = GgufStem(file.path);
    if (models.empty() || models.back().key != key)
      models.push_back({key, key.substr(key.rfind('/') + 1)});
    models.back().parts.push_back(file);
  }
  std::erase_if(models, IsCompanion);
  return models;
}

// `name` is a file's whole name, a quantization, or the end of a name, such as "UD-Q4_K_XL".
const GgufModel* FindNamed(const std::vector<GgufModel>& models, const std::string& name) {
  const std::string quant = absl::StrReplaceAll(name, {{"FP16", "F16"}, {"FP32", "F32"}});
  const auto rank = [&](const GgufModel& model) {
    if (QuantOfPath(model.stem) == name || QuantOfPath(model.key) == name) return 0;
    if (QuantOf(model.key) == quant) return 1;
    const std::string stem = QuantOfPath(model.stem);
    return stem.ends_with("-" + name) || stem.ends_with("." + name) ? 2 : 3;
  };
  const auto best = std::ranges::min_element(models, {}, rank);
  return best != models.end() && rank(*best) < 3 ? &*best : nullptr;
}

// For each quantization, the model with the shortest name.
std::map<std::string, const GgufModel*> ByQuant(const std::vector<GgufModel>& models) {
  std::map<std::string, const GgufModel*> by_quant;
  for (const GgufModel& model : models) by_quant.emplace(QuantOf(model.key), &model);
  return by_quant;
}

Selection SelectGguf(const std::vector<HubFile>& files, const std::string& quant,
                     const GgufModel& model) {
  std::vector<std::string> paths(files.size());
  std::ranges::transform(files, paths.begin(), &HubFile::path);
  Selection selection{quant, model.parts};
  if (const auto projector = ChooseProjector(model.parts[0].path, paths, /*any_name=*/true))
    selection.projector = files[*projector];
  return selection;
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
  const std::vector<GgufModel> all = GgufModels(files);
  const auto models = ByQuant(all);
  if (quant.empty() && !models.empty()) {
    const auto best = std::ranges::min_element(models, {}, [](const auto& model) {
      return std::pair(std::ranges::find(kPreferredQuants, model.first),
                       model.second->parts[0].size);
    });
    return SelectGguf(files, best->first, *best->second);
  }
  if (const GgufModel* named = FindNamed(all, quant)) return SelectGguf(files, quant, *named);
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
