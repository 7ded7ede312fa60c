#include "worker/import/sampling_defaults.h"

#include <limits>

#include "worker/import/json_file.h"

namespace drover {

void DescribeSamplingDefaults(const std::filesystem::path& folder, gguf_context* metadata) {
  const absl::StatusOr<Json> settings = ReadJsonFile(folder / "generation_config.json");
  if (!settings.ok()) return;
  const auto copy = [&](std::string_view from, const char* to, double least, double most) {
    const Json& value = Member(*settings, from);
    if (value.is_number() && value.get<double>() >= least && value.get<double>() <= most)
      gguf_set_val_f32(metadata, to, value.get<float>());
  };
  copy("repetition_penalty", "general.sampling.penalty_repeat", 0.01, 10);
  // `transformers` then decodes greedily, and ignores the other settings.
  if (Member(*settings, "do_sample") == false)
    return gguf_set_val_f32(metadata, "general.sampling.temp", 0);
  copy("temperature", "general.sampling.temp", 0, 100);
  copy("top_p", "general.sampling.top_p", 1e-6, 1);
  copy("min_p", "general.sampling.min_p", 0, 1);
  if (const Json& top_k = Member(*settings, "top_k");
      top_k.is_number_unsigned() && top_k.get<uint64_t>() <= std::numeric_limits<int32_t>::max())
    gguf_set_val_i32(metadata, "general.sampling.top_k", top_k.get<int32_t>());
}

}  // namespace drover
