#include "daemon/supervisor/history.h"

namespace drover {

void SetProtoDuration(absl::Duration span, google::protobuf::Duration& out) {
  const timespec parts = absl::ToTimespec(std::max(span, absl::ZeroDuration()));
  out.set_seconds(parts.tv_sec);
  out.set_nanos(static_cast<int>(parts.tv_nsec));
}

void SetProtoTime(absl::Time time, google::protobuf::Timestamp& out) {
  const timespec parts = absl::ToTimespec(time);
  out.set_seconds(parts.tv_sec);
  out.set_nanos(static_cast<int>(parts.tv_nsec));
}

v1::Crash& CrashHistory::Begin(const std::string& device, int pid, const CrashCause& cause,
                               absl::Time time) {
  if (crashes_.size() == kKept) crashes_.pop_front();
  ++last_id_;
  cause_known_ = !cause.EndedItself();
  v1::Crash& crash = crashes_.emplace_back();
  SetProtoTime(time, *crash.mutable_time());
  crash.set_device(device);
  crash.set_pid(pid);
  crash.set_cause("the worker " + (cause_known_ ? cause.text : "closed its channel"));
  if (cause_known_) Classify(cause.kind);
  return crash;
}

const v1::Crash& CrashHistory::Complete(const std::optional<ExitStatus>& status,
                                        const std::vector<std::string>& stderr_tail) {
  v1::Crash& crash = crashes_.back();
  crash.mutable_stderr_tail()->Assign(stderr_tail.begin(), stderr_tail.end());
  // A stuck process is completed twice, but counted once.
  if (crash.kind().empty()) {
    Classify(!status || status->signal == 0 ? CrashKind::kExit
             : status->out_of_memory        ? CrashKind::kOutOfMemory
                                            : CrashKind::kSignal);
  }
  if (!status) return crash;
  if (status->signal != 0) {
    crash.set_signal(status->signal);
  } else {
    crash.set_exit_code(status->code);
  }
  if (!cause_known_) {
    const bool explained = status->signal == 0 && !stderr_tail.empty();
    crash.set_cause("the worker ended with " + status->ToString() +
                    (explained ? ": " + stderr_tail.back() : ""));
  }
  return crash;
}

void CrashHistory::Attribute(uint64_t id, const std::string& culprit) {
  const uint64_t age = last_id_ - id;
  if (age < crashes_.size()) crashes_[crashes_.size() - 1 - age].set_pinned_on(culprit);
}

void CrashHistory::Classify(CrashKind kind) {
  const auto index = static_cast<size_t>(kind);
  crashes_.back().set_kind(kKindNames.at(index));
  ++counts_.at(index);
}

void CrashHistory::Describe(v1::Worker& worker) const {
  for (size_t i = 0; i < counts_.size(); ++i)
    (*worker.mutable_crashes())[kKindNames[i]] = counts_[i];
}

}  // namespace drover
