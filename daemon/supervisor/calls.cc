#include "daemon/supervisor/calls.h"

#include <algorithm>

#include "absl/strings/str_cat.h"

namespace drover {
namespace {

bool Answers(const wire::Report& report, wire::Command::BodyCase kind) {
  if (wire::TakesSlot(kind) && report.has_progress()) return true;
  if (!report.last()) return false;
  switch (kind) {
    case wire::Command::kProbe:
      return report.has_probed();
    case wire::Command::kLoad:
      return report.has_error() || report.has_loaded();
    case wire::Command::kUnload:
      return report.body_case() == wire::Report::BODY_NOT_SET;
    case wire::Command::kTokenize:
      return report.has_error() || report.has_tokenized();
    case wire::Command::kDetokenize:
      return report.has_error() || report.has_detokenized();
    default:
      return report.has_error();
  }
}

}  // namespace

uint64_t CallLedger::Open(Call call) {
  ++counts_[{call.model, call.kind}];
  open_.emplace(next_id_, std::move(call));
  return next_id_++;
}

void CallLedger::Close(uint64_t id) {
  const auto node = open_.extract(id);
  if (!node) return;
  const auto count = counts_.find({node.mapped().model, node.mapped().kind});
  if (--count->second == 0) counts_.erase(count);
}

std::vector<Ticket> CallLedger::Reset() {
  std::vector<Ticket> tickets = Tickets();
  open_.clear();
  counts_.clear();
  first_id_ = next_id_;
  return tickets;
}

absl::StatusOr<const CallLedger::Call*> CallLedger::Check(const wire::Report& report) {
  if (report.id() < first_id_ || report.id() >= next_id_) {
    return absl::DataLossError(
        absl::StrCat("sent a frame for id ", report.id(), ", which it was never given"));
  }
  const auto found = open_.find(report.id());
  if (found == open_.end()) {
    ++late_frames_;
    return nullptr;
  }
  Call& call = found->second;
  if (report.sequence() != call.next_sequence) {
    return absl::DataLossError(absl::StrCat(
        "sent frame ", report.sequence(), " of a request where ", call.next_sequence, " was due"));
  }
  if (!Answers(report, call.kind)) return absl::DataLossError("sent a frame of the wrong kind");
  if (const std::string problem = call.checker.Check(report); !problem.empty())
    return absl::DataLossError("sent a wrong report: " + problem);
  ++call.next_sequence;
  if (call.ticket != 0 && report.has_progress()) call.meter.Count(report.progress(), tokens_);
  return &call;
}

void CallLedger::Describe(v1::Worker& worker) const {
  worker.set_running_requests(Running());
  worker.set_late_frames(late_frames_);
  worker.set_generated_tokens(tokens_.generated);
  worker.set_prefilled_tokens(tokens_.prefilled);
}

int CallLedger::Count(wire::Command::BodyCase kind) const {
  int total = 0;
  for (const auto& [key, count] : counts_) total += key.second == kind ? count : 0;
  return total;
}

int CallLedger::Running(const std::string* model) const {
  int total = 0;
  for (const auto& [key, count] : counts_) {
    if (wire::TakesSlot(key.second) && (model == nullptr || key.first == *model)) total += count;
  }
  return total;
}

bool CallLedger::Uses(const std::string& model) const {
  return std::ranges::any_of(counts_,
                             [&](const auto& entry) { return entry.first.first == model; });
}

bool CallLedger::HasTickets() const {
  return std::ranges::any_of(open_, [](const auto& entry) { return entry.second.ticket != 0; });
}

std::vector<Ticket> CallLedger::Tickets() const {
  std::vector<Ticket> tickets;
  for (const auto& [id, call] : open_) {
    if (call.ticket != 0) tickets.push_back(call.ticket);
  }
  return tickets;
}

std::vector<Ticket> CallLedger::TicketsInSlots(const std::string& model) const {
  std::vector<Ticket> tickets;
  for (const auto& [id, call] : open_) {
    if (call.ticket != 0 && wire::TakesSlot(call.kind) && call.model == model)
      tickets.push_back(call.ticket);
  }
  return tickets;
}

}  // namespace drover
