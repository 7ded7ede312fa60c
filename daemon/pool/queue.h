#pragma once

#include <compare>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "absl/time/time.h"
#include "daemon/pool/job.h"

namespace drover {

// The requests that are waiting for a worker. Requests with the same needs and the same Claim share
// a lane, so the dispatcher only has to try the first of each lane, however long the queue is.
class Queue {
 public:
  struct Lane {
    std::string model;
    job_lifecycle::State state;
    // For a job that has a command:
    std::string fingerprint;
    wire::Command::BodyCase kind = wire::Command::BODY_NOT_SET;
    bool suspect = false;
    bool promoted = false;
    bool accused = false;
    Claim claim;

    auto operator<=>(const Lane&) const = default;
  };
  struct Wait {
    absl::Time since;
    Ticket ticket;

    auto operator<=>(const Wait&) const = default;
  };

  // A lane is ordered by ticket number, so a requeued request goes ahead of later arrivals.
  void Add(Ticket ticket, Lane lane, absl::Time since);
  void Remove(Ticket ticket);
  bool Contains(Ticket ticket) const { return places_.contains(ticket); }

  // The first ticket of each lane.
  std::vector<Ticket> Heads() const;
  std::optional<Wait> LongestWait() const;
  int Count(const std::string& model) const;

 private:
  using Lanes = std::map<Lane, std::set<Ticket>>;
  struct Place {
    Lanes::iterator lane;
    absl::Time since;
  };

  Lanes lanes_;  // Holds no empty lanes.
  std::map<Ticket, Place> places_;
  std::set<Wait> waits_;
};

}  // namespace drover
