#include "daemon/pool/queue.h"

#include <utility>

namespace drover {

void Queue::Add(Ticket ticket, Lane lane, absl::Time since) {
  Remove(ticket);
  const auto entry = lanes_.try_emplace(std::move(lane)).first;
  entry->second.insert(ticket);
  places_.emplace(ticket, Place{entry, since});
  waits_.insert({since, ticket});
}

void Queue::Remove(Ticket ticket) {
  const auto node = places_.extract(ticket);
  if (!node) return;
  const auto [lane, since] = node.mapped();
  waits_.erase({since, ticket});
  lane->second.erase(ticket);
  if (lane->second.empty()) lanes_.erase(lane);
}

std::vector<Ticket> Queue::Heads() const {
  std::vector<Ticket> heads;
  heads.reserve(lanes_.size());
  for (const auto& [lane, tickets] : lanes_) heads.push_back(*tickets.begin());
  return heads;
}

std::optional<Queue::Wait> Queue::LongestWait() const {
  return waits_.empty() ? std::nullopt : std::optional(*waits_.begin());
}

int Queue::Count(const std::string& model) const {
  size_t count = 0;
  for (const auto& [lane, tickets] : lanes_) count += lane.model == model ? tickets.size() : 0;
  return static_cast<int>(count);
}

}  // namespace drover
