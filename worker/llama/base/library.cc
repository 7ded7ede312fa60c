#include "worker/llama/base/library.h"

#include <dlfcn.h>
#include <llama.h>
#include <mtmd.h>

#include <ggml-cpu.h>
#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"
#include "lib/text/utf8.h"
#include "proto/wire.h"
#include "worker/kernels/target.h"

namespace drover {
namespace {

thread_local std::string first_error;
thread_local ggml_log_level last_level = GGML_LOG_LEVEL_INFO;

void OnLog(ggml_log_level level, const char* text, void* stream) {
  if (level != GGML_LOG_LEVEL_CONT) last_level = level;
  if (last_level == GGML_LOG_LEVEL_ERROR && first_error.empty()) first_error = text;
  // libllama warns of a context smaller than the trained one, and of a pooling type other than the
  // default. Both are deliberate here, so those warnings are dropped. So is the one for a
  // tokenizer without a newline token, which is normal for Unigram.
  if (last_level < GGML_LOG_LEVEL_WARN || absl::StrContains(text, "n_ctx_train") ||
      absl::StrContains(text, "default pooling_type") ||
      absl::StrContains(text, "missing newline token"))
    return;
  if (stream != nullptr) std::fputs(text, static_cast<FILE*>(stream));
}

std::filesystem::path LibraryWith(const char* symbol) {
  Dl_info library{};
  dladdr(dlsym(RTLD_DEFAULT, symbol), &library);
  return library.dli_fname != nullptr ? library.dli_fname : "";
}

std::filesystem::path FolderOfGgml() {
  return LibraryWith("ggml_backend_load_all_from_path").parent_path();
}

// Checks that a user-supplied llama.cpp is the version that Drover was built for. Struct layouts
// change between versions, so any other would crash or corrupt memory.
absl::Status CheckLibraries() {
  const char* named = std::getenv(wire::kLlamaDirVariable);
  const std::string llama_dir = named != nullptr ? named : "";
  if (llama_dir.empty()) return absl::OkStatus();
  if (llama_dir.find_first_of(":;") != std::string::npos)
    return absl::FailedPreconditionError(
        llama_dir + " has a colon or a semicolon, so no library can be loaded from it");
  std::error_code error;
  if (!std::filesystem::equivalent(FolderOfGgml(), llama_dir, error)) {
    return absl::FailedPreconditionError(absl::StrCat(
        llama_dir, " has no libggml.so.0 for this machine; name the folder of a llama.cpp build"));
  }
  // libllama's build number appears only in its file name, and only if it was built from a full git
  // clone.
  const std::filesystem::path llama = LibraryWith("llama_decode");
  const std::string name = std::filesystem::canonical(llama, error).filename();
  int build = 0;
  const bool numbered = std::filesystem::equivalent(llama.parent_path(), llama_dir, error) &&
                        absl::SimpleAtoi(absl::StripPrefix(name, "libllama.so.0.0."), &build) &&
                        build > 1;
  const std::string_view ggml = ggml_version();
  if ((!numbered || build == wire::kLlamaBuild) &&
      ggml.substr(0, ggml.find('-')) == DROVER_GGML_VERSION)
    return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(llama_dir, " has ", numbered ? absl::StrCat("llama.cpp b", build, " with ") : "",
                   "ggml ", ggml, ", but Drover needs llama.cpp b", wire::kLlamaBuild,
                   " with ggml " DROVER_GGML_VERSION));
}

// ggml skips a backend that does not load, and does not say why.
absl::Status CheckCpuBackend() {
  if (ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU) != nullptr) return absl::OkStatus();
  std::string why = "none of its libggml-cpu files fits this CPU";
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(FolderOfGgml(), error)) {
    if (entry.path().filename().string().starts_with("libggml-cpu") &&
        dlopen(entry.path().c_str(), RTLD_NOW) == nullptr)
      why = dlerror();
  }
  return absl::FailedPreconditionError("llama.cpp has no CPU backend: " + why);
}

template <typename Function>
Function CpuFunction(const char* name) {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  return reinterpret_cast<Function>(
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(cpu), name));
}

absl::StatusOr<std::vector<ggml_backend_dev_t>> LoadDevices() {
  RETURN_IF_ERROR(CheckLibraries());
  // Builds with linked-in backends have registered them already. ggml_backend_load_all() is avoided
  // because it also loads libraries from the current directory.
  if (ggml_backend_reg_count() == 0) ggml_backend_load_all_from_path(FolderOfGgml().c_str());
  RETURN_IF_ERROR(CheckCpuBackend());
  llama_backend_init();
  std::vector<ggml_backend_dev_t> devices;
  for (size_t i = 0; i < ggml_backend_dev_count(); ++i) {
    ggml_backend_dev_t device = ggml_backend_dev_get(i);
    if (ggml_backend_dev_type(device) != GGML_BACKEND_DEVICE_TYPE_ACCEL) devices.push_back(device);
  }
  return devices;
}

}  // namespace

void CaptureLlamaLog(bool to_stderr) {
  llama_log_set(OnLog, to_stderr ? stderr : nullptr);
  mtmd_log_set(OnLog, to_stderr ? stderr : nullptr);
}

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

std::vector<std::string> BuiltInstructionSets() {
  constexpr std::array<std::string_view, 7> kOtherFeatures = {
      "LLAMAFILE", "OPENMP", "REPACK", "KLEIDIAI", "ACCELERATE", "CPU_HBM", "SVE_CNT"};
  std::vector<std::string> names;
  if (const auto features = CpuFunction<ggml_backend_get_features_t>("ggml_backend_get_features")) {
    for (const ggml_backend_feature* one = features(ggml_backend_reg_by_name("CPU"));
         one->name != nullptr; ++one) {
      if (std::ranges::count(kOtherFeatures, one->name) == 0) names.emplace_back(one->name);
    }
  }
  if (names.empty()) names.emplace_back("NONE");
  return names;
}

std::shared_ptr<ggml_threadpool> MakeThreadPool(int threads) {
  const auto make = CpuFunction<decltype(&ggml_threadpool_new)>("ggml_threadpool_new");
  const auto free = CpuFunction<decltype(&ggml_threadpool_free)>("ggml_threadpool_free");
  if (make == nullptr || free == nullptr) return nullptr;
  ggml_threadpool_params params = ggml_threadpool_params_default(threads);
  return {make(&params), free};
}

void UnloadAccelerators() {
  while (ggml_backend_dev_t device = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_ACCEL))
    ggml_backend_unload(ggml_backend_dev_backend_reg(device));
}

absl::StatusOr<wire::BackendList> DescribeBackends() {
  ASSIGN_OR_RETURN(const std::vector<ggml_backend_dev_t> devices, LoadDevices());
  wire::BackendList list;
  for (ggml_backend_dev_t device : devices) {
    size_t free = 0;
    size_t total = 0;
    ggml_backend_dev_memory(device, &free, &total);
    const enum ggml_backend_dev_type type = ggml_backend_dev_type(device);
    const bool cpu = type == GGML_BACKEND_DEVICE_TYPE_CPU;
    wire::Backend& backend = *list.add_backends();
    backend.set_name(Printable(ggml_backend_dev_name(device), 200));
    backend.set_kind(cpu ? "cpu" : type == GGML_BACKEND_DEVICE_TYPE_GPU ? "gpu" : "igpu");
    backend.set_memory(total);
    backend.set_description(
        Printable(absl::StripAsciiWhitespace(ggml_backend_dev_description(device)), 200));
    if (!cpu) continue;
    for (const std::string& name : BuiltInstructionSets()) backend.add_instruction_sets(name);
    for (const auto& name : kernels::SupportedTargets()) backend.add_kernels(name);
  }
  return list;
}

absl::StatusOr<ggml_backend_dev_t> OpenBackend(const std::string& backend) {
  // Keep a broken GPU driver from crashing a CPU worker.
  if (absl::EqualsIgnoreCase(backend, "CPU")) setenv("GGML_DISABLE_VULKAN", "1", 0);
  ASSIGN_OR_RETURN(const std::vector<ggml_backend_dev_t> devices, LoadDevices());
  std::vector<std::string> names;
  for (ggml_backend_dev_t device : devices) {
    names.emplace_back(ggml_backend_dev_name(device));
    if (absl::EqualsIgnoreCase(names.back(), backend)) return device;
  }
  return absl::NotFoundError(absl::StrCat("llama.cpp has no device named ", backend, "; it has: ",
                                          names.empty() ? "none" : absl::StrJoin(names, ", ")));
}

}  // namespace drover
