#pragma once

#include <grpcpp/grpcpp.h>

#include <string>

#include "absl/strings/ascii.h"
#include "drover/client.h"
#include "errors.h"

namespace drover {

// One try of a call.
class Client::Rpc {
 public:
  Rpc(const Client& client, const CallOptions& options)
      : client_(client), canceller_(options.canceller) {
    if (options.timeout != absl::InfiniteDuration()) {
      context_.set_deadline(std::chrono::system_clock::now() +
                            absl::ToChronoMicroseconds(options.timeout));
    }
    if (const std::string id = HeaderText(options.request_id); !id.empty())
      context_.AddMetadata("x-request-id", id);
    if (const std::string id = HeaderText(options.conversation_id); !id.empty())
      context_.AddMetadata("x-conversation-id", id);
    if (!client.api_key_.empty())
      context_.AddMetadata("authorization", "Bearer " + HeaderText(client.api_key_));
    Attach(&context_);
  }
  Rpc(const Rpc&) = delete;
  Rpc& operator=(const Rpc&) = delete;
  ~Rpc() { Attach(nullptr); }

  template <typename Stub, typename Request, typename Response>
  absl::StatusOr<Response> Unary(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                              Response*),
                                 const Request& request) {
    Response response;
    Stub stub(client_.channel_);
    const grpc::Status status = (stub.*method)(&context_, request, &response);
    if (!status.ok()) return FromRpcStatus(status, client_.address_);
    return response;
  }

  template <typename Method, typename Stub, typename Request, typename Response>
  absl::Status Stream(Method Stub::* method, const Request& request,
                      const OnMessage<Response>& on_message) {
    Stub stub(client_.channel_);
    const auto reader = (stub.*method)(&context_, request);
    bool wanted = true;
    for (Response response; reader->Read(&response);) {
      wanted = wanted && on_message(response);
      if (!wanted) context_.TryCancel();
    }
    const grpc::Status status = reader->Finish();
    return wanted ? FromRpcStatus(status, client_.address_) : absl::CancelledError("cancelled");
  }

 private:
  // Replaces bytes that are not printable ASCII, because gRPC aborts on a header that has them.
  static std::string HeaderText(std::string_view text) {
    std::string safe(absl::StripAsciiWhitespace(text));
    for (char& c : safe) c = c >= ' ' && c <= '~' ? c : '?';
    return safe;
  }

  void Attach(grpc::ClientContext* context) {
    if (canceller_ == nullptr) return;
    const std::scoped_lock lock(canceller_->mutex_);
    canceller_->call_ = context;
    if (context != nullptr && canceller_->cancelled_) context->TryCancel();
  }

  const Client& client_;
  Canceller* canceller_;
  grpc::ClientContext context_;
};

}  // namespace drover
