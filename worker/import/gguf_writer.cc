#include "worker/import/gguf_writer.h"

#include <ggml-cpp.h>

#include <cstring>
#include <fstream>
#include <thread>

#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

void QuantizeRows(const std::vector<float>& values, const ggml_tensor& shape, int threads,
                  char* out) {
  const int64_t rows = ggml_nrows(&shape);
  const int64_t share = (rows + threads - 1) / threads;
  std::vector<std::jthread> running;
  for (int64_t first = 0; first < rows; first += share) {
    running.emplace_back(ggml_quantize_chunk, shape.type, values.data(), out, first * shape.ne[0],
                         std::min(share, rows - first), shape.ne[0], nullptr);
  }
}

}  // namespace

void SetStrings(gguf_context* metadata, const char* key, const std::vector<std::string>& strings) {
  std::vector<const char*> pointers;
  pointers.reserve(strings.size());
  for (const std::string& text : strings) pointers.push_back(text.c_str());
  gguf_set_arr_str(metadata, key, pointers.data(), pointers.size());
}

absl::Status WriteGguf(gguf_context* metadata, const std::vector<OutputTensor>& tensors,
                       ggml_type type, const std::filesystem::path& path, int threads,
                       const ImportProgress& progress) {
  const ggml_context_ptr shapes(
      ggml_init({.mem_size = ggml_tensor_overhead() * (tensors.size() + 1), .no_alloc = true}));
  const size_t alignment = gguf_get_alignment(metadata);
  std::vector<const ggml_tensor*> layout;
  uint64_t total = 0;
  for (const OutputTensor& tensor : tensors) {
    const ggml_type chosen = tensor.rows == 1 || tensor.exact             ? GGML_TYPE_F32
                             : tensor.columns % ggml_blck_size(type) != 0 ? GGML_TYPE_F16
                                                                          : type;
    std::vector<int64_t> extents =
        tensor.kernel.empty() ? std::vector{tensor.columns} : tensor.kernel;
    extents.push_back(tensor.rows);
    ggml_tensor* shape =
        ggml_new_tensor(shapes.get(), chosen, static_cast<int>(extents.size()), extents.data());
    gguf_add_tensor(metadata, ggml_set_name(shape, tensor.name.c_str()));
    layout.push_back(shape);
    total += GGML_PAD(ggml_nbytes(shape), alignment);
  }

  std::ofstream file(path, std::ios::binary);
  std::vector<char> bytes(gguf_get_meta_size(metadata));
  gguf_get_meta_data(metadata, bytes.data());
  file.write(bytes.data(), std::ssize(bytes));
  uint64_t done = 0;
  for (size_t i = 0; file && i < tensors.size(); ++i) {
    ASSIGN_OR_RETURN(const std::vector<float> values, tensors[i].values());
    bytes.assign(GGML_PAD(ggml_nbytes(layout[i]), alignment), 0);
    QuantizeRows(values, *layout[i], threads, bytes.data());
    done += bytes.size();
    if (file.write(bytes.data(), std::ssize(bytes))) progress(done, total);
  }
  if (!file.flush()) {
    return Failure(Reason::kStoreFailed, "cannot write ", path.string(), ": ",
                   std::strerror(errno));
  }
  return absl::OkStatus();
}

}  // namespace drover
