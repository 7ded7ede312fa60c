#include "hardware/runtime.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "hardware/instructions.h"
#include "proto/wire.h"

namespace drover {
namespace {

bool HasGpuBackend(const std::filesystem::path& folder) {
  std::error_code error;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    const std::string name = entry.path().filename();
    const auto is = [&](const char* kind) {
      return name.starts_with(absl::StrCat("libggml-", kind));
    };
    if (is("") && !is("base") && !is("cpu") && !is("blas") && !is("rpc")) return true;
  }
  return false;
}

std::string ForShell(const std::string& word) {
  const auto plain = [](char c) { return absl::ascii_isalnum(c) || absl::StrContains("/._-", c); };
  if (std::ranges::all_of(word, plain)) return word;
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", R"('\'')"}}), "'");
}

}  // namespace

std::string RuntimeName() { return absl::StrCat("llama-b", wire::kLlamaBuild); }

std::filesystem::path RuntimeHome(const std::filesystem::path& store) {
  return store / "runtime" / RuntimeName();
}

std::filesystem::path FindRuntime(const std::filesystem::path& store, bool for_gpu) {
  if (store.empty()) return "";
  for (const std::filesystem::path& folder :
       {RuntimeHome(store), RuntimeHome(BesideThisProgram("../lib/drover").lexically_normal())}) {
    if (std::error_code error;
        std::filesystem::is_directory(folder, error) && (!for_gpu || HasGpuBackend(folder)))
      return folder;
  }
  return "";
}

void UseLibraries(const std::filesystem::path& folder, ChildSpec& worker) {
  worker.environment.push_back(absl::StrCat(wire::kLlamaDirVariable, "=", folder.string()));
  if (folder.empty()) return;
  const char* ours = std::getenv("LD_LIBRARY_PATH");
  const std::string rest = ours != nullptr && *ours != 0 ? absl::StrCat(":", ours) : "";
  worker.environment.push_back(absl::StrCat("LD_LIBRARY_PATH=", folder.string(), rest));
}

std::string AdviceOnBuild(std::span<const std::string> built, const std::filesystem::path& store) {
  const std::string unused = UnusedInstructionSets(built, CpuInstructionSets());
  if (unused.empty()) return "";
  return absl::StrCat("this CPU has ", unused,
                      ", which the build of llama.cpp does not use; for a faster one, run `drover "
                      "runtime install --store ",
                      ForShell(store), "`");
}

}  // namespace drover
