#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/supervisor/report_checker.h"
#include "proto/wire.h"

namespace drover {

// Names a request in the pool. 0 stands for the supervisor's own loads and probes.
using Ticket = uint64_t;

// The open calls to one device's worker. Decides whether each report may be believed.
class CallLedger {
 public:
  struct Call {
    Ticket ticket;
    std::string model;
    wire::Command::BodyCase kind;
    ReportChecker checker;
    uint32_t next_sequence = 0;
  };

  // Returns the call's id, which no other call to this device ever has.
  uint64_t Open(Call call);
  void Close(uint64_t id);
  // Closes all calls, for a new process that was given none of them. Returns their tickets.
  std::vector<Ticket> Reset();

  // The report's call; null for a late report of a closed one. An error, in words that follow
  // "the worker", means that nothing more from this process can be believed.
  absl::StatusOr<const Call*> Check(const wire::Report& report);

  const std::map<uint64_t, Call>& open() const { return open_; }
  int Count(wire::Command::BodyCase kind) const;
  // The calls that hold a slot, of one model or of any.
  int Running(const std::string* model = nullptr) const;
  bool Uses(const std::string& model) const;
  std::vector<Ticket> Tickets() const;
  bool HasTickets() const;
  // Reports that arrived after their call was closed, as they do after a cancel.
  uint64_t late_frames() const { return late_frames_; }

 private:
  std::map<uint64_t, Call> open_;
  // By model and kind. These are asked for at every frame, and a whole queue may be tokenizing.
  std::map<std::pair<std::string, wire::Command::BodyCase>, int> counts_;
  uint64_t first_id_ = 1;  // The current process was given the ids from here to next_id_.
  uint64_t next_id_ = 1;
  uint64_t late_frames_ = 0;
};

}  // namespace drover
