#include "worker/llama/library.h"

#include <dlfcn.h>
#include <llama.h>

#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "text/display.h"
#include "text/utf8.h"

namespace drover {
namespace {

thread_local std::string first_error;
thread_local ggml_log_level last_level = GGML_LOG_LEVEL_INFO;

void OnLog(ggml_log_level level, const char* text, void* stream) {
  if (level != GGML_LOG_LEVEL_CONT) last_level = level;
  if (last_level == GGML_LOG_LEVEL_ERROR && first_error.empty()) first_error = text;
  // The library warns of a context smaller than the model's and of another pooling, which we mean.
  if (last_level < GGML_LOG_LEVEL_WARN || absl::StrContains(text, "n_ctx_train") ||
      absl::StrContains(text, "default pooling_type"))
    return;
  if (stream != nullptr) std::fputs(text, static_cast<FILE*>(stream));
}

std::filesystem::path FolderOfGgml() {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, "ggml_backend_load_all_from_path"), &library);
  return std::filesystem::path(library.dli_fname != nullptr ? library.dli_fname : "").parent_path();
}

std::vector<ggml_backend_dev_t> LoadDevices() {
  // Builds that link their backends have them already. The form without a path would also load
  // libraries from the current folder.
  if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(FolderOfGgml().c_str());
  llama_backend_init();
  std::vector<ggml_backend_dev_t> devices;
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_ACCEL) devices.push_back(device);
  }
  return devices;
}

}  // namespace

void CaptureLlamaLog(bool to_stderr) { llama_log_set(OnLog, to_stderr ? stderr : nullptr); }

std::string TakeLlamaError() {
  std::string error = std::exchange(first_error, {});
  // Each line starts with the name of the function that logs it.
  if (const size_t colon = error.find(": "); colon < error.find(' ')) error.erase(0, colon + 2);
  absl::StripAsciiWhitespace(&error);
  return error.empty() ? "llama.cpp gave no reason" : error;
}

std::string Metadata(const llama_model* model, const std::string& key) {
  std::array<char, 128> value{};
  llama_model_meta_val_str(model, key.c_str(), value.data(), value.size());
  return ToValidUtf8(value.data());
}

std::string DescribeBackends() {
  std::string lines;
  for (ggml_backend_dev_t device : LoadDevices()) {
    size_t free = 0;
    size_t total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    const enum ggml_backend_dev_type type = ggml_backend_dev_type(device);
    absl::StrAppend(
        &lines, ggml_backend_dev_name(device), "\t",
        type == GGML_BACKEND_DEVICE_TYPE_CPU   ? "cpu"
        : type == GGML_BACKEND_DEVICE_TYPE_GPU ? "gpu"
                                               : "igpu",
        "\t", total, "\t",
        Printable(absl::StripAsciiWhitespace(ggml_backend_dev_description(device)), 200), "\n");
  }
  return lines;
}

absl::StatusOr<ggml_backend_dev_t> OpenBackend(const std::string& backend,
                                               const std::string& llama_dir) {
  const std::filesystem::path folder = FolderOfGgml();
  std::error_code error;
  if (!llama_dir.empty() && !std::filesystem::equivalent(folder, llama_dir, error)) {
    return absl::FailedPreconditionError(absl::StrCat(
        "llama_dir ", llama_dir, " has no libggml.so.0; name the folder of a llama.cpp build"));
  }
  // A GPU's broken driver must not take the CPU's worker with it.
  if (absl::EqualsIgnoreCase(backend, "CPU")) setenv("GGML_DISABLE_VULKAN", "1", 0);
  std::vector<std::string> names;
  for (ggml_backend_dev_t device : LoadDevices()) {
    names.emplace_back(ggml_backend_dev_name(device));
    if (absl::EqualsIgnoreCase(names.back(), backend)) return device;
  }
  return absl::NotFoundError(absl::StrCat("llama.cpp has no device named ", backend, "; it has: ",
                                          names.empty() ? "none" : absl::StrJoin(names, ", ")));
}

}  // namespace drover
