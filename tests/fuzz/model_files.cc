// Any bytes, as a GGUF file and as a safetensors file.
#include "absl/log/check.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "worker/import/safetensors.h"
#include "worker/llama/base/gguf_file.h"
#include "worker/llama/base/library.h"

namespace drover::test {

void FuzzGguf(std::string_view input) {
  const TempDir dir;
  const std::string file = dir.Write("model.gguf", input);
  CaptureLlamaLog(/*to_stderr=*/false);
  if (CheckGgufFile(file).ok()) CHECK_LE(FootprintOf(file).weight_bytes(), input.size());
}

void FuzzSafetensors(std::string_view input) {
  const TempDir dir;
  dir.Write("model.safetensors", input);
  // A header that is accepted must describe tensors that are really there.
  for (const auto& [name, tensor] : ReadSafetensors(dir.path()).value_or(TensorIndex())) {
    CHECK(std::ranges::all_of(tensor.shape, [](int64_t size) { return size >= 0; })) << name;
    CHECK_OK(tensor.Read().status());
  }
}

}  // namespace drover::test
