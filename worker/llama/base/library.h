// The process-wide side of libllama: its log and its backends.
#pragma once

#include <ggml-backend.h>
#include <llama.h>

#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "drover/wire/v1/one_off.pb.h"
#include "proto/wire.h"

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

// Loads the backends and finds the device that llama.cpp calls `backend`. If the daemon has named a
// folder of libraries, checks that those are in use, and of the version that we were built for.
absl::StatusOr<ggml_backend_dev_t> OpenBackend(const std::string& backend);

// These three need loaded backends.
//
// Those of the CPU backend, by ggml's names. It is never empty: a build with none has "NONE".
std::vector<std::string> BuiltInstructionSets();
// Threads that last, and sleep when there is no work. A build without OpenMP would otherwise start
// new ones for each decode.
std::shared_ptr<ggml_threadpool> MakeThreadPool(int threads);
// Removes backends such as BLAS, which libllama would give some of the CPU's products to.
void UnloadAccelerators();

// Loads the backends, with the same checks as OpenBackend(), and lists their devices.
absl::StatusOr<wire::BackendList> DescribeBackends();

}  // namespace drover
