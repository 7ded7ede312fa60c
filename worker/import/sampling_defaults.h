#pragma once

#include <gguf.h>

#include <filesystem>

namespace drover {

// Copies the sampling defaults in the folder's generation_config.json to llama.cpp's
// `general.sampling.*` keys. Skips a file that is missing or damaged, and a value that is out of
// range or of the wrong type.
void DescribeSamplingDefaults(const std::filesystem::path& folder, gguf_context* metadata);

}  // namespace drover
