#pragma once

#include <ggml-cpp.h>

#include "absl/strings/str_replace.h"
#include "tests/support/files.h"
#include "tests/support/models.h"
#include "tests/worker/llama/loaded.h"
#include "worker/import/import.h"
#include "worker/import/json_file.h"
#include "worker/import/safetensors.h"

namespace drover::test {

// Imports `files` to `out`.
class Importer : public testing::Test {
 protected:
  absl::Status Run(const std::string& type = "F32") {
    std::filesystem::remove_all(dir / "in");
    for (const auto& [name, content] : files) dir.Write("in/" + name, content);
    return Import(dir / "in", type, out, [](uint64_t, uint64_t) {});
  }

  // Applies a JSON merge patch to one of the files. Null removes a member.
  void Patch(const std::string& file, std::string_view patch) {
    Json json = files.contains(file) ? Json::parse(files[file]) : Json::object();
    json.merge_patch(Json::parse(patch));
    files[file] = json.dump();
  }

  std::string ErrorAfter(const std::string& file, std::string_view from, std::string_view to) {
    files = TinyRepository();
    EXPECT_GT(absl::StrReplaceAll({{from, to}}, &files[file]), 0) << from;
    return ErrorOf(Run());
  }

  // The output's metadata.
  gguf_context_ptr Header() const {
    return gguf_context_ptr(gguf_init_from_file(out.c_str(), {.no_alloc = true, .ctx = nullptr}));
  }

  std::vector<float> TensorValues(const char* name) const {
    ggml_context* tensors = nullptr;
    const gguf_context_ptr file(
        gguf_init_from_file(out.c_str(), {.no_alloc = false, .ctx = &tensors}));
    const ggml_context_ptr owner(tensors);
    const ggml_tensor* tensor = ggml_get_tensor(tensors, name);
    return {ggml_get_data_f32(tensor), ggml_get_data_f32(tensor) + ggml_nelements(tensor)};
  }

  std::vector<float> SourceValues(const std::string& name) const {
    return Must(Must(ReadSafetensors(dir / "in")).at(name).Read());
  }

  TempDir dir;
  std::string out = dir / "out.gguf";
  std::map<std::string, std::string> files = TinyRepository();
};

}  // namespace drover::test
