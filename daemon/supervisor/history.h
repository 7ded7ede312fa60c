#pragma once

#include <deque>
#include <optional>
#include <string>

#include "absl/time/time.h"
#include "drover/v1/admin.pb.h"
#include "lib/process/exit_status.h"

namespace drover {

void SetProtoTime(absl::Time time, google::protobuf::Timestamp& out);
void SetProtoDuration(absl::Duration span, google::protobuf::Duration& out);

// One device's recent crashes. A record is started when the crash is noticed, and completed when
// the process is gone, since only then are its exit status and last stderr lines known.
class CrashHistory {
 public:
  static constexpr size_t kKept = 32;

  // Adds and returns a record, whose id is then last_id(). An empty `cause` means that the process
  // ended by itself, in which case Complete() derives the cause from the exit status.
  v1::Crash& Begin(const std::string& device, int pid, const std::string& cause, absl::Time time);
  // Fills in the newest crash. `status` is absent for a process that is stuck or never ran.
  const v1::Crash& Complete(const std::optional<ExitStatus>& status,
                            const std::vector<std::string>& stderr_tail);
  void Attribute(uint64_t id, const std::string& culprit);

  uint64_t last_id() const { return last_id_; }
  const std::deque<v1::Crash>& crashes() const { return crashes_; }

 private:
  std::deque<v1::Crash> crashes_;
  uint64_t last_id_ = 0;
  bool cause_known_ = false;
};

}  // namespace drover
