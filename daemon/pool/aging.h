#pragma once

#include <map>
#include <span>

#include "daemon/pool/request_registry.h"

namespace drover {

// Keeps urgent requests from starving the others. For each model, one job at a time that has waited
// behind more urgent ones is promoted: it gets the next free slot, and cannot be preempted during
// its turn. Turns take at most a quarter of one slot's time. Used on the host's thread only.
class Aging {
 public:
  // A job can be promoted once it has waited this long in all.
  static constexpr absl::Duration kPatience = absl::Seconds(10);
  // A turn lasts this long, or until the job ends. It is extended until the job has made a token.
  static constexpr absl::Duration kTurn = absl::Seconds(10);

  // `requests` must outlive this object.
  explicit Aging(RequestRegistry& requests) : requests_(requests) {}

  // Ends turns, and promotes jobs among `heads`, the first of each lane of the queue.
  void Advance(std::span<const Ticket> heads, Deadlines& deadlines);

 private:
  struct Turn {
    Ticket ticket = 0;  // 0 during the pause after the turn.
    std::optional<absl::Time> began;
    absl::Time until;
  };

  // Returns false once the turn and its pause are over.
  bool Continue(Turn& turn, Deadlines& deadlines);

  RequestRegistry& requests_;
  std::map<std::string, Turn> turns_;  // By model.
};

}  // namespace drover
