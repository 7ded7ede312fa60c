// The commands of `drover`. Each returns the program's exit code.
#pragma once

#include <string>
#include <vector>

#include "drover/client.h"

namespace drover::cli {

enum ExitCode { kOk = 0, kFailed = 1, kUsage = 2, kUnreachable = 3, kInterrupted = 130 };

struct ChatOptions {
  v1::StreamChatRequest request;  // What the flags have set.
  std::string system;
  std::vector<std::string> words;
  std::vector<v1::Image> images;  // For the first message of the user.

  CallOptions call;
  bool stats = false;
  bool json = false;  // Prints each message of the stream, in place of the reply.
  bool forget_history = false;
  std::optional<v1::ChatRequest> against;  // For `render`: another request to compare with.
};

enum class WorkerAction { kDrain, kRestart, kRestartNow, kEnable };

ExitCode Chat(const Client& client, const ChatOptions& options);
// Like Chat(), but first pulls `model` if it is a reference that the daemon does not serve.
ExitCode RunModel(const Client& client, const std::string& model, ChatOptions options);
ExitCode Render(const Client& client, const ChatOptions& options, bool json);
ExitCode Models(const Client& client, bool json);
ExitCode Show(const Client& client, const std::string& model, bool json);
ExitCode Loaded(const Client& client, bool json);
ExitCode List(const Client& client, bool json);
ExitCode Pull(const Client& client, const std::string& reference, bool json);
// Shows the progress on stderr, and returns the last message.
absl::StatusOr<v1::PullModelResponse> PullWithProgress(const Client& client,
                                                       const std::string& reference);
ExitCode Remove(const Client& client, const std::string& model, bool json);
// Returns once the model is loaded.
ExitCode Load(const Client& client, const std::string& model);
ExitCode Unload(const Client& client, const std::string& model);
ExitCode Reload(const Client& client);
ExitCode Status(const Client& client, bool json);
ExitCode Top(const Client& client, absl::Duration interval, bool json);
ExitCode Events(const Client& client, uint32_t recent, bool json);
ExitCode Crashes(const Client& client, const std::string& device, bool json);
// With `wait`, returns once the worker has stopped, or a new one is ready.
ExitCode ControlWorker(const Client& client, const std::string& device, WorkerAction order,
                       bool wait);

}  // namespace drover::cli
