// Keeps the unused part of a CPU's KV cache out of resident memory.
//
// libllama zeroes the whole cache at load, and copies all of a slot's cells, used or not. Its API
// does not expose the buffer, but it does both through public functions of ggml. The dynamic linker
// prefers a program's own definitions to a library's, so libllama calls those below. With a build
// of llama.cpp that binds them internally, the cache is simply resident.
#include <dlfcn.h>
#include <ggml-backend.h>

#include "absl/log/check.h"
#include "worker/llama/base/pages.h"

namespace drover {
namespace {

// For less, the system calls would cost more than they save.
constexpr size_t kMinLazyBytes = 256 << 10;

// Only this type of buffer comes from malloc. Mapped files and pinned memory have other types.
bool IsOnHeap(ggml_backend_buffer_t buffer) {
  return buffer != nullptr &&
         ggml_backend_buffer_get_type(buffer) == ggml_backend_cpu_buffer_type();
}

bool IsLargeAndOnHeap(const ggml_tensor* tensor) {
  return ggml_nbytes(tensor) >= kMinLazyBytes && IsOnHeap(tensor->buffer);
}

std::span<std::byte> BytesOfTensor(const ggml_tensor* tensor) {
  return {static_cast<std::byte*>(tensor->data), ggml_nbytes(tensor)};
}

template <typename Function>
Function* GgmlsOwn(const char* name) {
  void* function = dlsym(RTLD_NEXT, name);
  CHECK(function != nullptr) << "ggml has no " << name;
  return reinterpret_cast<Function*>(function);
}

}  // namespace
}  // namespace drover

// NOLINTBEGIN(readability-identifier-naming)
void ggml_backend_buffer_clear(ggml_backend_buffer_t buffer, uint8_t value) {
  static auto* const own = drover::GgmlsOwn<decltype(ggml_backend_buffer_clear)>(__func__);
  const size_t size = ggml_backend_buffer_get_size(buffer);
  if (value != 0 || size < drover::kMinLazyBytes || !drover::IsOnHeap(buffer))
    return own(buffer, value);
  drover::ZeroPages({static_cast<std::byte*>(ggml_backend_buffer_get_base(buffer)), size});
}

void ggml_backend_tensor_copy(const ggml_tensor* src, ggml_tensor* dst) {
  static auto* const own = drover::GgmlsOwn<decltype(ggml_backend_tensor_copy)>(__func__);
  if (src->data == dst->data || !drover::IsLargeAndOnHeap(src) || !drover::IsLargeAndOnHeap(dst) ||
      ggml_nbytes(src) != ggml_nbytes(dst))
    return own(src, dst);
  drover::CopyUsedPages(drover::BytesOfTensor(src), drover::BytesOfTensor(dst));
}
// NOLINTEND(readability-identifier-naming)
