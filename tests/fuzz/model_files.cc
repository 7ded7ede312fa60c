// Any bytes, as a GGUF file and as a safetensors file.
#include <gguf.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include "absl/log/check.h"
#include "tests/fuzz/targets.h"
#include "tests/support/files.h"
#include "worker/import/safetensors.h"
#include "worker/llama/base/footprint.h"
#include "worker/llama/base/gguf_file.h"
#include "worker/llama/base/library.h"

namespace drover::test {
namespace {

// ggml's own parser aborts on an empty key, and divides by a dimension of zero. The daemon survives
// that by reading each file in a child process first, and so does this target.
bool CrashesGgml(const std::string& path) {
  const pid_t child = fork();
  if (child == 0) {
    ggml_set_abort_callback([](const char* /*why*/) { _exit(1); });
    std::signal(SIGFPE, [](int /*signal*/) { _exit(1); });
    gguf_init_from_file(path.c_str(), {.no_alloc = true});
    _exit(0);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0) CHECK_EQ(errno, EINTR);
  return status != 0;
}

}  // namespace

void FuzzGguf(std::string_view input) {
  const TempDir dir;
  const std::string file = dir.Write("model.gguf", input);
  CaptureLlamaLog(/*to_stderr=*/false);
  if (!CrashesGgml(file) && CheckGgufFile(file).ok())
    CHECK_LE(FootprintOf(file).weight_bytes(), input.size());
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
