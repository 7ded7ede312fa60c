// gRPC reactors, each of which is the server's side of one call. A reactor keeps itself alive until
// gRPC is done with it. It may be used from any thread at any time, and a stream ignores anything
// sent after its end.
#pragma once

#include <grpcpp/alarm.h>
#include <grpcpp/support/server_callback.h>

#include <atomic>
#include <deque>
#include <memory>
#include <optional>

#include "daemon/frontend/grpc/rpc_status.h"
#include "daemon/frontend/listener/api_key_auth.h"
#include "daemon/service/request.h"
#include "lib/process/mutex.h"

namespace drover {

// How long a client may leave a finished stream unread before the call is cancelled.
inline constexpr std::chrono::seconds kUnreadStreamLimit{300};

template <typename Base>
class Reactor : public Base {
 public:
  // `open`, if not null, counts the calls that gRPC has not finished with.
  template <typename Self, typename... Arguments>
  static std::shared_ptr<Self> Make(grpc::CallbackServerContext* context, std::atomic<int>* open,
                                    Arguments... arguments) {
    auto call = std::make_shared<Self>(arguments...);
    call->self_ = call;
    call->id_ = TakeRequestId(*context);
    call->open_ = open;
    if (open != nullptr) ++*open;
    const MutexLock lock(call->mutex_);
    call->context_ = context;
    return call;
  }

  const std::string& id() const { return id_; }

  // Call only before the RPC handler returns. gRPC reports no cancellation until then, so this
  // needs no lock.
  void SetCancelHandle(CancelHandle cancel) { cancel_ = std::move(cancel); }

 protected:
  void OnCancel() override {
    if (cancel_) cancel_();
  }

  void OnDone() override {
    const std::shared_ptr<void> last = std::move(self_);
    const MutexLock lock(mutex_);
    context_ = nullptr;
    if (open_ != nullptr) --*open_;
  }

  Mutex mutex_;
  grpc::CallbackServerContext* context_ ABSL_GUARDED_BY(mutex_) =
      nullptr;  // Null once gRPC is done.

 private:
  std::shared_ptr<void> self_;
  std::string id_;
  std::atomic<int>* open_ = nullptr;
  CancelHandle cancel_;
};

class UnaryReactor final : public Reactor<grpc::ServerUnaryReactor> {
 public:
  static std::shared_ptr<UnaryReactor> Open(grpc::CallbackServerContext* context,
                                            std::atomic<int>* open = nullptr) {
    return Make<UnaryReactor>(context, open);
  }

  // Must be called exactly once.
  void End(const absl::Status& status) { Finish(ToRpcStatus(status, id())); }
};

// Runs `work` for a unary call. If it succeeds, `fill` builds the response from its result.
template <typename Result, typename Work, typename Fill>
grpc::ServerUnaryReactor* Answer(grpc::CallbackServerContext* context, const Work& work,
                                 Fill fill) {
  const std::shared_ptr<UnaryReactor> call = UnaryReactor::Open(context);
  work(*call, Done<Result>([call, fill](absl::StatusOr<Result> result) {
    if (result.ok()) fill(call->id(), *result);
    call->End(result.status());
  }));
  return call.get();
}

// Like Answer(), for work that cannot be cancelled and whose result is the response itself.
template <typename Response, typename Work>
grpc::ServerUnaryReactor* AnswerWith(grpc::CallbackServerContext* context, Response* response,
                                     const Work& work) {
  return Answer<Response>(
      context, [&](UnaryReactor& /*call*/, const Done<Response>& done) { work(done); },
      [response](const std::string& /*id*/, Response& result) { *response = std::move(result); });
}

// A server stream with a bounded buffer, so that a slow client does not delay other requests.
template <typename Response>
class StreamReactor final : public Reactor<grpc::ServerWriteReactor<Response>>,
                            public std::enable_shared_from_this<StreamReactor<Response>> {
 public:
  // Merges the second message into the first, and returns the number of bytes added. Returns
  // nullopt if the two cannot be merged.
  using Merge = std::optional<size_t> (*)(Response&, Response&);

  static std::shared_ptr<StreamReactor> Open(grpc::CallbackServerContext* context, size_t limit,
                                             Merge merge = nullptr,
                                             std::atomic<int>* open = nullptr) {
    return StreamReactor::template Make<StreamReactor>(context, open, limit, merge);
  }

  StreamReactor(size_t limit, Merge merge) : limit_(limit), merge_(merge) {}

  // Returns false if the buffer is now over its limit. The message is still sent.
  bool Send(Response response) {
    const MutexLock lock(this->mutex_);
    if (status_) return true;
    const bool may_merge =
        !waiting_.empty() && merge_ != nullptr && waiting_.back().second < kMergedBytes;
    const std::optional<size_t> merged =
        may_merge ? merge_(waiting_.back().first, response) : std::nullopt;
    const size_t size = merged ? *merged : response.ByteSizeLong();
    if (!merged) waiting_.emplace_back(std::move(response), 0);
    waiting_.back().second += size;
    waiting_bytes_ += size;
    Pump();
    return waiting_bytes_ <= limit_;
  }

  // Whether the buffer is within its limit.
  bool KeepsUp() {
    const MutexLock lock(this->mutex_);
    return waiting_bytes_ <= limit_;
  }

  // Ends the stream once the buffered messages have been written.
  void End(const absl::Status& status) {
    const MutexLock lock(this->mutex_);
    if (status_) return;
    status_ = ToRpcStatus(status, this->id());
    Pump();
    if (!writing_) return;
    unread_.emplace().Set(std::chrono::system_clock::now() + kUnreadStreamLimit,
                          [weak = this->weak_from_this()](bool due) {
                            if (const auto self = due ? weak.lock() : nullptr) self->GiveUp();
                          });
  }

 private:
  // The size at which merging stops: well under gRPC clients' default limit of 4 MiB per message.
  static constexpr size_t kMergedBytes = size_t{256} << 10;

  void Pump() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this->mutex_) {
    if (writing_ || finished_) return;
    if (!waiting_.empty()) {
      current_ = std::move(waiting_.front().first);
      waiting_bytes_ -= waiting_.front().second;
      waiting_.pop_front();
      writing_ = true;
      this->StartWrite(&current_);
    } else if (status_) {
      finished_ = true;
      this->Finish(*status_);
    }
  }

  void Abandon() ABSL_EXCLUSIVE_LOCKS_REQUIRED(this->mutex_) {
    waiting_.clear();
    status_ = grpc::Status::CANCELLED;
  }

  void OnWriteDone(bool ok) override {
    if (!ok) Reactor<grpc::ServerWriteReactor<Response>>::OnCancel();
    const MutexLock lock(this->mutex_);
    writing_ = false;
    if (!ok) Abandon();
    Pump();
  }

  void OnCancel() override {
    Reactor<grpc::ServerWriteReactor<Response>>::OnCancel();
    const MutexLock lock(this->mutex_);
    Abandon();
    Pump();
  }

  void GiveUp() {
    const MutexLock lock(this->mutex_);
    if (this->context_ != nullptr) this->context_->TryCancel();
  }

  size_t limit_;
  Merge merge_;
  std::deque<std::pair<Response, size_t>> waiting_ ABSL_GUARDED_BY(this->mutex_);
  size_t waiting_bytes_ ABSL_GUARDED_BY(this->mutex_) = 0;
  Response current_ ABSL_GUARDED_BY(this->mutex_);
  bool writing_ ABSL_GUARDED_BY(this->mutex_) = false;
  std::optional<grpc::Status> status_ ABSL_GUARDED_BY(this->mutex_);
  bool finished_ ABSL_GUARDED_BY(this->mutex_) = false;
  std::optional<grpc::Alarm> unread_ ABSL_GUARDED_BY(this->mutex_);
};

inline std::string_view AuthorizationOf(const grpc::CallbackServerContext* context) {
  const auto header = context->client_metadata().find("authorization");
  return header == context->client_metadata().end()
             ? ""
             : std::string_view(header->second.data(), header->second.size());
}

// Checks the caller's API key. Returns null if the key has one of `roles`, and otherwise a reactor
// that has already failed the call. For a streaming RPC, `Response` is its message type.
template <typename Response = void>
auto* Refusal(const ApiKeyAuth& auth, grpc::CallbackServerContext* context, int roles) {
  const absl::Status status = auth.Admit(AuthorizationOf(context), roles);
  const auto refuse = [&](const auto& call) {
    call->End(status);
    return call.get();
  };
  if constexpr (std::is_void_v<Response>) {
    return status.ok() ? nullptr : refuse(UnaryReactor::Open(context));
  } else {
    return status.ok() ? nullptr : refuse(StreamReactor<Response>::Open(context, 0));
  }
}

}  // namespace drover
