#pragma once

#include <optional>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/store/hub.h"

namespace drover {

// The files to download from a repository.
struct Selection {
  std::string quant;  // Empty leaves the choice to the importer.
  // The parts of one GGUF model, or the safetensors to import.
  std::vector<HubFile> weights;
  // The small files that an import needs; empty for a GGUF model.
  std::vector<HubFile> settings;
  std::optional<HubFile> projector;  // For a GGUF model that has one.
};

// Prefers a GGUF of `quant` to importing safetensors. If `quant` is empty, picks the GGUF with the
// usual balance of size and quality, starting with Q4_K_M.
absl::StatusOr<Selection> SelectFiles(const std::vector<HubFile>& files, const std::string& quant);

}  // namespace drover
