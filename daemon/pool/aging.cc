#include "daemon/pool/aging.h"

namespace drover {

bool Aging::Continue(Turn& turn, Deadlines& deadlines) {
  constexpr int kPausePerTurn = 3;
  const absl::Time now = deadlines.now();
  if (turn.ticket == 0) return !deadlines.Due(turn.until);
  if (const Job* job = requests_.Find(turn.ticket)) {
    if (!turn.began && !job->holds_slot()) return true;
    const bool in_prefill = job->holds_slot() && job->command.has_generate() && !job->last_token;
    if (!turn.began || (in_prefill && now >= turn.until)) turn.until = now + kTurn;
    turn.began = turn.began.value_or(now);
    if (!deadlines.Due(turn.until)) return true;
    requests_.SetPromoted(turn.ticket, false);
  }
  turn = {.until = now + kPausePerTurn * (now - turn.began.value_or(now))};
  return !deadlines.Due(turn.until);
}

void Aging::Advance(std::span<const Ticket> heads, Deadlines& deadlines) {
  for (auto turn = turns_.begin(); turn != turns_.end();)
    turn = Continue(turn->second, deadlines) ? std::next(turn) : turns_.erase(turn);
  const auto rank = [&](Ticket ticket) {
    const Job& job = requests_.Get(ticket);
    return std::pair(job.share.PromotionRank(), job.waiting_since - job.waited);
  };
  std::map<std::string, Ticket> chosen;
  for (const Ticket ticket : heads) {
    const Job& job = requests_.Get(ticket);
    if (job.state != job_lifecycle::State::kQueued || !wire::TakesSlot(job.command.body_case()) ||
        turns_.contains(job.model) || !requests_.IsBehindMoreUrgent(job) ||
        !deadlines.Due(job.waiting_since - job.waited + kPatience))
      continue;
    Ticket& best = chosen.try_emplace(job.model, ticket).first->second;
    if (rank(ticket) < rank(best)) best = ticket;
  }
  for (const auto& [model, ticket] : chosen) {
    turns_[model].ticket = ticket;
    requests_.SetPromoted(ticket, true);
  }
}

}  // namespace drover
