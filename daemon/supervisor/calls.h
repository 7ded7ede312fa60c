#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "absl/status/statusor.h"
#include "daemon/supervisor/report_checker.h"
#include "daemon/supervisor/token_meter.h"
#include "drover/v1/admin.pb.h"
#include "proto/wire.h"

namespace drover {

// Identifies a request in the pool. 0 marks the supervisor's own calls, such as loads and probes.
using Ticket = uint64_t;

// Tracks the open calls to one device's worker, and validates each report against them. A call is
// one command sent to the worker, and stays open until its last report or until it is cancelled.
class CallLedger {
 public:
  struct Call {
    Ticket ticket;
    std::string model;
    wire::Command::BodyCase kind;
    ReportChecker checker;
    TokenMeter meter;
    uint32_t next_sequence = 0;
  };

  // Returns the call's id. Ids are never reused on this device, even after a worker restart.
  uint64_t Open(Call call);
  void Close(uint64_t id);
  // Closes all calls when their worker is stopped, so that their ids are invalid for the next
  // worker. Returns the tickets of the calls that belonged to requests.
  std::vector<Ticket> Reset();

  // Returns the call that the report belongs to, or null for a late report of a closed call. An
  // error is a protocol violation, after which the process cannot be trusted. Its message completes
  // the sentence "the worker ...".
  absl::StatusOr<const Call*> Check(const wire::Report& report);

  const std::map<uint64_t, Call>& open() const { return open_; }
  int Count(wire::Command::BodyCase kind) const;
  // The number of calls that hold a slot of `model`, or of any model if `model` is null.
  int Running(const std::string* model = nullptr) const;
  bool Uses(const std::string& model) const;
  std::vector<Ticket> Tickets() const;
  std::vector<Ticket> TicketsInSlots(const std::string& model) const;
  bool HasTickets() const;
  // Fills in the running requests, the late frames, and the tokens of all requests so far.
  void Describe(v1::Worker& worker) const;

 private:
  std::map<uint64_t, Call> open_;
  // The number of open calls by model and kind. Kept up to date rather than counted, because the
  // counts are read for every frame, and every queued request may have a tokenize call open.
  std::map<std::pair<std::string, wire::Command::BodyCase>, int> counts_;
  uint64_t first_id_ = 1;  // The current process's call ids are [first_id_, next_id_).
  uint64_t next_id_ = 1;
  // Reports that arrived after their call was closed, as they do after a cancel.
  uint64_t late_frames_ = 0;
  TokenCounts tokens_;
};

}  // namespace drover
