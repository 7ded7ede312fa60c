// The process-wide side of libllama: its log and its backends.
#pragma once

#include <ggml-backend.h>
#include <llama.h>

#include <string>

#include "absl/status/statusor.h"

namespace drover {

// Silences all of the library's log but warnings and errors, and those too unless `to_stderr`.
void CaptureLlamaLog(bool to_stderr);

// The first error that the library logged on this thread since the last call. It names the cause;
// later ones only repeat that something failed.
std::string TakeLlamaError();

// A short value from the model's file, or "".
std::string Metadata(const llama_model* model, const std::string& key);

// How a WordPiece vocabulary wants its text. Both are true where they are absent.
inline constexpr const char* kLowerCaseKey = "tokenizer.ggml.normalizer.lowercase";
inline constexpr const char* kStripAccentsKey = "tokenizer.ggml.normalizer.strip_accents";

// Loads the backends and finds the device that llama.cpp calls `backend`. If `llama_dir` is set,
// checks that the libraries in use are the ones in it.
absl::StatusOr<ggml_backend_dev_t> OpenBackend(const std::string& backend,
                                               const std::string& llama_dir);

// A line for each device: its name, its kind (cpu, gpu or igpu), its bytes of memory and its
// description, with tabs between.
std::string DescribeBackends();

}  // namespace drover
