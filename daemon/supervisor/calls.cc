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
  open_.emplace(next_id_, std::move(call));
  return next_id_++;
}

std::vector<Ticket> CallLedger::Reset() {
  std::vector<Ticket> tickets = Tickets();
  open_.clear();
  first_id_ = next_id_;
  return tickets;
}

absl::StatusOr<const CallLedger::Call*> CallLedger::Check(const wire::Report& report) {
  if (report.id() < first_id_ || report.id() >= next_id_) {
    return absl::DataLossError(
        absl::StrCat("sent a frame for id ", report.id(), ", which it was never given"));
  }
  const auto found = open_.find(report.id());
  if (found == open_.end()) return nullptr;
  Call& call = found->second;
  if (report.sequence() != call.next_sequence) {
    return absl::DataLossError(absl::StrCat(
        "sent frame ", report.sequence(), " of a request where ", call.next_sequence, " was due"));
  }
  if (!Answers(report, call.kind)) return absl::DataLossError("sent a frame of the wrong kind");
  ++call.next_sequence;
  return &call;
}

int CallLedger::Count(wire::Command::BodyCase kind) const {
  return static_cast<int>(
      std::ranges::count_if(open_, [&](const auto& entry) { return entry.second.kind == kind; }));
}

int CallLedger::Running(const std::string* model) const {
  return static_cast<int>(std::ranges::count_if(open_, [&](const auto& entry) {
    return wire::TakesSlot(entry.second.kind) && (model == nullptr || entry.second.model == *model);
  }));
}

bool CallLedger::Uses(const std::string& model) const {
  return std::ranges::any_of(open_, [&](const auto& entry) { return entry.second.model == model; });
}

std::vector<Ticket> CallLedger::Tickets() const {
  std::vector<Ticket> tickets;
  for (const auto& [id, call] : open_) {
    if (call.ticket != 0) tickets.push_back(call.ticket);
  }
  return tickets;
}

}  // namespace drover
