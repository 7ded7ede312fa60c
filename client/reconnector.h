#pragma once

#include <chrono>
#include <optional>

#include "drover/client.h"
#include "rpc.h"

namespace drover {

// Makes one call, and tries it again when it loses its daemon.
class Client::Reconnector {
 public:
  // What a message means for the rest of its stream.
  enum class StreamState { kResumable, kNotResumable, kComplete };

  // Waits until the client is connected, or has failed to connect.
  Reconnector(const Client& client, const CallOptions& options);

  template <typename Method, typename Request>
  auto Unary(Method method, const Request& request) {
    while (true) {
      auto response = Rpc(client_, TryOptions()).Unary(method, request);
      if (response.ok() || !AwaitRetry(response.status())) return response;
    }
  }

  // `advance` is given each message, and changes `request` so that it asks for the rest.
  template <typename Method, typename Request, typename Response, typename Advance>
  absl::Status Stream(Method method, Request& request, const OnMessage<Response>& on_message,
                      const Advance& advance) {
    StreamState state = StreamState::kResumable;
    bool wanted = true;
    const OnMessage<Response> relay = [&](const Response& response) {
      reached_ = true;
      give_up_at_.reset();
      if (const StreamState now = advance(response); now != StreamState::kResumable) state = now;
      return wanted = on_message(response);
    };
    while (true) {
      absl::Status status = Rpc(client_, TryOptions()).Stream(method, Request(request), relay);
      if (status.ok() || !wanted) return status;
      if (state == StreamState::kComplete) return absl::OkStatus();
      if (state == StreamState::kNotResumable || !AwaitRetry(status)) return status;
    }
  }

  // For StreamChat and StreamComplete.
  template <typename Method, typename Request, typename Response>
  absl::Status Reply(Method method, Request request, const OnMessage<Response>& on_message) {
    return Stream(method, request, on_message, [&](const Response& part) {
      if (options_.request_id.empty()) options_.request_id = part.request_id();
      *request.mutable_continuation() += part.continuation();
      if (part.has_finish()) return StreamState::kComplete;
      if (!part.continuation().empty()) return StreamState::kResumable;
      Response keep_alive;
      keep_alive.set_request_id(part.request_id());
      return part.ByteSizeLong() == keep_alive.ByteSizeLong() ? StreamState::kResumable
                                                              : StreamState::kNotResumable;
    });
  }

 private:
  absl::Duration Elapsed() const;
  bool IsCancelled() const;
  // `until` counts from `start_`.
  bool AwaitConnection(absl::Duration until, bool keep_trying) const;
  CallOptions TryOptions() const;
  // Pauses and returns true, if the call should be tried again after this error.
  bool AwaitRetry(const absl::Status& error);

  const Client& client_;
  CallOptions options_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  bool reached_ = false;
  // Since `start_`. Set from the loss of a daemon until another sends a message.
  std::optional<absl::Duration> give_up_at_;
  absl::Duration try_began_;
  int long_tries_ = 0;
  absl::Duration pause_;
};

}  // namespace drover
