// libllama's process-wide state: its log and its backends.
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

// Captures libllama's log. With `to_stderr`, warnings and errors are printed. Nothing else is.
void CaptureLlamaLog(bool to_stderr);

// The first error that the library logged on this thread since the last call. It names the cause;
// later ones only repeat that something failed.
std::string TakeLlamaError();

// Returns the GGUF metadata value for `key`, cut to 127 bytes, or "" if there is none.
std::string Metadata(const llama_model* model, const std::string& key);

// GGUF keys for WordPiece text normalization. Both default to true.
inline constexpr const char* kLowerCaseKey = "tokenizer.ggml.normalizer.lowercase";
inline constexpr const char* kStripAccentsKey = "tokenizer.ggml.normalizer.strip_accents";

// Loads the backends and finds the device that llama.cpp calls `backend`. If the daemon named a
// directory of llama.cpp libraries, also checks that those libraries are the ones loaded, and that
// they have the version that Drover was built for.
absl::StatusOr<ggml_backend_dev_t> OpenBackend(const std::string& backend);

// The next three functions need the backends to be loaded.
//
// The instruction sets that the CPU backend was built for, by ggml's names. Never empty: a build
// with none returns "NONE".
std::vector<std::string> BuiltInstructionSets();
// Creates a persistent ggml thread pool, whose threads sleep when idle. Without one, a build
// without OpenMP starts new threads for each decode.
std::shared_ptr<ggml_threadpool> MakeThreadPool(int threads);
// Unloads backends such as BLAS, to which libllama would hand some of the CPU's matmuls.
void UnloadAccelerators();

// Loads the backends, with the same checks as OpenBackend(), and lists their devices.
absl::StatusOr<wire::BackendList> DescribeBackends();

}  // namespace drover
