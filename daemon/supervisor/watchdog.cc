#include "daemon/supervisor/watchdog.h"

#include "lib/text/display.h"

namespace drover {
namespace {

const wire::ThreadProgress& LongLane(const wire::Heartbeat& heartbeat, int index) {
  return index < heartbeat.tokenizing_long_size() ? heartbeat.tokenizing_long(index)
                                                  : wire::ThreadProgress::default_instance();
}

}  // namespace

absl::Duration HeartbeatInterval(const Supervision& rules) {
  return std::min({rules.heartbeat_timeout, rules.stall_timeout, absl::Seconds(5)}) / 5;
}

void Watchdog::OnReport(const wire::Report& report, absl::Time now) {
  last_frame_ = now;
  heard_ = true;
  switch (report.body_case()) {
    case wire::Report::kHeartbeat:
      if (report.heartbeat().stepping().done() != heartbeat_.stepping().done()) generating_.reset();
      if (report.heartbeat().tokenizing().done() != heartbeat_.tokenizing().done())
        tokenizing_.reset();
      for (int i = 0; i < std::ssize(tokenizing_long_); ++i) {
        if (LongLane(report.heartbeat(), i).done() != LongLane(heartbeat_, i).done())
          tokenizing_ = tokenizing_long_[i] = std::nullopt;
      }
      heartbeat_ = report.heartbeat();
      break;
    case wire::Report::kProgress:
    case wire::Report::kProbed:
      generating_.reset();
      break;
    case wire::Report::kTokenized:
    case wire::Report::kDetokenized:
      tokenizing_.reset();
      break;
    default:
      break;
  }
}

std::optional<std::string> Watchdog::Check(const Work& work, Deadlines& deadlines) {
  const auto overdue = [&](Since& since, bool owed, absl::Duration limit) {
    since = owed ? Since(since.value_or(deadlines.now())) : std::nullopt;
    return since && deadlines.Due(*since + limit);
  };
  // Before its first frame a worker may be reading large libraries from a slow disk.
  const absl::Duration silence = heard_
                                     ? rules_->heartbeat_timeout
                                     : std::max(rules_->heartbeat_timeout, rules_->stall_timeout);
  if (deadlines.Due(last_frame_ + silence))
    return "sent no heartbeat for " + HumanDuration(silence);
  if (overdue(loading_, work.loading, rules_->load_timeout + extra_load_time_)) {
    return "was still loading after " + HumanDuration(rules_->load_timeout + extra_load_time_);
  }
  // A busy flag in the heartbeat counts even if the request was cancelled. Otherwise clients that
  // keep giving up early would hide a hang forever. A model's first step is exempt, because the
  // longer load deadline covers it.
  bool stalled =
      overdue(generating_, (work.generating || heartbeat_.stepping().busy()) && !work.first_step,
              rules_->stall_timeout) ||
      overdue(tokenizing_, work.tokenizing || heartbeat_.tokenizing().busy(),
              rules_->stall_timeout);
  for (int i = 0; !stalled && i < std::ssize(tokenizing_long_); ++i)
    stalled = overdue(tokenizing_long_[i], LongLane(heartbeat_, i).busy(), rules_->stall_timeout);
  if (stalled) return "made no progress for " + HumanDuration(rules_->stall_timeout);
  return std::nullopt;
}

}  // namespace drover
