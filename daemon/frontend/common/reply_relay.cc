#include "daemon/frontend/common/reply_relay.h"

#include <set>
#include "daemon/service/inference.h"
#include "lib/process/mutex.h"

namespace drover {
namespace {

class Relay : public std::enable_shared_from_this<Relay> {
 public:
  Relay(const RouteContext& call, size_t count, bool stream, std::unique_ptr<ReplyWriter> writer)
      : tasks_(call.service().tasks),
        responder_(call.responder()),
        count_(count),
        stream_(stream),
        writer_(std::move(writer)),
        whole_(count),
        open_(count) {}

  void Start(const ServiceContext& service, size_t index, GenerateRequest request) {
    ReplySink sink{.on_end = [self = shared_from_this(), index](
                                 Delta rest, const absl::StatusOr<v1::Finish>& finish) {
      self->OnEnd(index, std::move(rest), finish);
    }};
    if (stream_) {
      sink.on_delta = [self = shared_from_this(), index](const Delta& delta) {
        return self->OnDelta(index, delta);
      };
      sink.on_accepted = [self = shared_from_this(), index] { self->OnAccepted(index); };
      sink.on_silence = [self = shared_from_this()] { self->KeepAlive(); };
      sink.on_started = [self = shared_from_this()](const v1::Usage& prompt) {
        self->OnStarted(prompt);
      };
    }
    const CancelHandle cancel = Generate(service, std::move(request), std::move(sink));
    responder_.OnDisconnect(cancel);
    const MutexLock lock(mutex_);
    cancels_.push_back(cancel);
    if (failed_) cancel();
  }

 private:
  // One prompt may be rejected as too long after another's reply has begun, so events are held back
  // until every reply has been accepted.
  void OnAccepted(size_t index) {
    const MutexLock lock(mutex_);
    if (accepted_.insert(index).second && accepted_.size() == count_) Send("");
  }

  bool Send(std::string_view events) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    held_ += events;
    if (failed_ || accepted_.size() < count_ || held_.empty()) return true;
    streaming_ = true;
    return responder_.Stream(std::exchange(held_, {}), /*last=*/open_ == 0);
  }

  void OnStarted(const v1::Usage& prompt) {
    const MutexLock lock(mutex_);
    writer_->OnStarted(prompt);
  }

  void KeepAlive() {
    const MutexLock lock(mutex_);
    if (held_.empty()) Send(writer_->KeepAlive());
  }

  bool OnDelta(size_t index, const Delta& delta) {
    const MutexLock lock(mutex_);
    return Send(writer_->Events(index, delta, nullptr));
  }

  void OnEnd(size_t index, Delta rest, const absl::StatusOr<v1::Finish>& finish) {
    const MutexLock lock(mutex_);
    if (failed_) return;
    if (!finish.ok()) return Fail(finish.status());
    --open_;
    if (stream_) {
      const std::string events = writer_->Events(index, rest, &*finish);
      Send(open_ == 0 ? events + writer_->LastEvents() : events);
      return;
    }
    whole_[index] = {std::move(rest), *finish};
    if (open_ > 0) return;
    tasks_.Post([this, self = shared_from_this()] {
      const MutexLock inner(mutex_);
      responder_.Reply({.body = writer_->Body(whole_)});
    });
  }

  void Fail(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    failed_ = true;
    if (streaming_) {
      responder_.Stream(writer_->FailureEvents(ToHttpError(status)), /*last=*/true);
    } else {
      responder_.Fail(status);
    }
    for (const CancelHandle& cancel : cancels_) cancel();
  }

  Executor& tasks_;
  const Responder responder_;
  const size_t count_;
  const bool stream_;
  Mutex mutex_;
  const std::unique_ptr<ReplyWriter> writer_ ABSL_PT_GUARDED_BY(mutex_);
  std::vector<WholeReply> whole_ ABSL_GUARDED_BY(mutex_);
  std::vector<CancelHandle> cancels_ ABSL_GUARDED_BY(mutex_);
  size_t open_ ABSL_GUARDED_BY(mutex_);
  std::set<size_t> accepted_ ABSL_GUARDED_BY(mutex_);
  std::string held_ ABSL_GUARDED_BY(mutex_);
  bool streaming_ ABSL_GUARDED_BY(mutex_) = false;
  bool failed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace

void RelayReplies(const RouteContext& call, std::vector<GenerateRequest> requests, bool stream,
                  std::unique_ptr<ReplyWriter> writer) {
  const auto relay = std::make_shared<Relay>(call, requests.size(), stream, std::move(writer));
  for (size_t index = 0; index < requests.size(); ++index)
    relay->Start(call.service(), index, std::move(requests[index]));
}

void RelayReply(const RouteContext& call, GenerateRequest request, bool stream,
                std::unique_ptr<ReplyWriter> writer) {
  std::make_shared<Relay>(call, 1, stream, std::move(writer))
      ->Start(call.service(), 0, std::move(request));
}

}  // namespace drover
