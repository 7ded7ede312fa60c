#pragma once

#include <array>
#include <deque>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "drover/v1/admin.pb.h"
#include "lib/process/exit_status.h"

namespace drover {

void SetProtoTime(absl::Time time, google::protobuf::Timestamp& out);
void SetProtoDuration(absl::Duration span, google::protobuf::Duration& out);

// Why a worker was lost. docs/monitoring.md describes each kind.
enum class CrashKind {
  kExit,
  kSignal,
  kOutOfMemory,
  kMemoryLimit,
  kHang,
  kProtocol,
  kTrial,
  kStart
};

// What the supervisor knows of a crash when it notices it.
struct CrashCause {
  // A process that ended by itself is first kExit, until its exit status tells more.
  bool EndedItself() const { return kind == CrashKind::kExit; }

  CrashKind kind;
  std::string text;  // Completes the sentence "the worker ...". Empty if it ended by itself.
};

// One device's recent crashes. A record is started when the crash is noticed, and completed when
// the process is gone, since only then are its exit status and last stderr lines known.
class CrashHistory {
 public:
  static constexpr size_t kKept = 32;

  // Adds and returns a record, whose id is then last_id(). If the process ended by itself,
  // Complete() derives the cause and its kind from the exit status.
  v1::Crash& Begin(const std::string& device, int pid, const CrashCause& cause, absl::Time time);
  // Fills in the newest crash. `status` is absent for a process that is stuck or never ran.
  const v1::Crash& Complete(const std::optional<ExitStatus>& status,
                            const std::vector<std::string>& stderr_tail);
  void Attribute(uint64_t id, const std::string& culprit);
  // Fills in the number of crashes of every kind, including those that are no longer kept.
  void Describe(v1::Worker& worker) const;

  uint64_t last_id() const { return last_id_; }
  const std::deque<v1::Crash>& crashes() const { return crashes_; }

 private:
  // In the order of CrashKind.
  static constexpr std::array kKindNames = {"exit", "signal",   "out_of_memory", "memory_limit",
                                            "hang", "protocol", "trial",         "start"};

  // Sets the newest crash's kind, and counts it.
  void Classify(CrashKind kind);

  std::array<uint64_t, kKindNames.size()> counts_{};
  std::deque<v1::Crash> crashes_;
  uint64_t last_id_ = 0;
  bool cause_known_ = false;
};

}  // namespace drover
