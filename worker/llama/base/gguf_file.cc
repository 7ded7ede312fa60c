#include "worker/llama/base/gguf_file.h"

#include <ggml-cpp.h>
#include <gguf.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/strip.h"
#include "lib/errors/failure.h"
#include "lib/text/display.h"
#include "worker/llama/base/library.h"

namespace drover {

absl::Status CheckGgufFile(const std::filesystem::path& path) {
  const auto invalid = [&](const auto&... why) {
    return Failure(Reason::kModelInvalid, path.string(), why...);
  };
  struct stat info{};
  if (stat(path.c_str(), &info) != 0) return invalid(": ", std::strerror(errno));
  if (!S_ISREG(info.st_mode)) return invalid(" is not a regular file");
  std::ifstream file(path, std::ios::binary);
  if (!file) return invalid(": ", std::strerror(errno));
  std::string start(24, '\0');
  file.read(start.data(), static_cast<std::streamsize>(start.size()));
  start.resize(file.gcount());

  if (start.empty()) return invalid(" is empty; download it again");
  if (absl::StartsWith(start, "version https://git-lfs")) {
    return invalid(" is a Git LFS pointer, not a GGUF file; run `git lfs pull`");
  }
  if (path.extension() == ".safetensors") {
    return invalid(" is not a GGUF file; to import safetensors, name their folder");
  }
  if (!absl::StartsWith(start, GGUF_MAGIC)) {
    return invalid(" is not a GGUF file: it starts with ", Quoted(start.substr(0, 12)));
  }

  TakeLlamaError();
  const gguf_context_ptr gguf(
      gguf_init_from_file(path.c_str(), {.no_alloc = true, .ctx = nullptr}));
  if (!gguf) {
    return invalid(" is truncated or damaged (", TakeLlamaError(), "); download it again");
  }
  size_t needed = 0;
  for (int64_t i = 0; i < gguf_get_n_tensors(gguf.get()); ++i) {
    needed =
        std::max(needed, gguf_get_data_offset(gguf.get()) + gguf_get_tensor_offset(gguf.get(), i) +
                             gguf_get_tensor_size(gguf.get(), i));
  }
  if (static_cast<size_t>(info.st_size) < needed) {
    return invalid(" is truncated: it has ", info.st_size, " of ", needed,
                   " bytes; download it again");
  }
  return absl::OkStatus();
}

std::vector<std::filesystem::path> PartsOfModel(const std::filesystem::path& path) {
  constexpr std::string_view kFirst = "-00001-of-";
  const std::string_view name = path.native();
  const size_t mark = name.rfind(kFirst);
  std::string_view digits = mark == std::string_view::npos ? "" : name.substr(mark + kFirst.size());
  int count = 0;
  if (!absl::ConsumeSuffix(&digits, ".gguf") || digits.size() != 5 ||
      !absl::SimpleAtoi(digits, &count))
    return {path};
  std::vector<std::filesystem::path> parts = {path};
  for (int part = 2; part <= count; ++part)
    parts.emplace_back(absl::StrFormat("%s-%05d-of-%05d.gguf", name.substr(0, mark), part, count));
  return parts;
}

}  // namespace drover
