#include "daemon/pool/fair_share.h"

namespace drover {
namespace {

auto CallOf(const Claim& claim, uint64_t ticket) {
  return std::tuple(claim.key, claim.call, claim.call == 0 ? ticket : 0);
}

auto CallerOf(const Claim& claim, uint64_t ticket) {
  return claim.key.empty() ? CallOf(claim, ticket) : CallOf({claim.key}, 0);
}

}  // namespace

bool FairShare::Member::Outranks(const Member& running) const {
  if (priority_ != running.priority_) return priority_ < running.priority_;
  return caller_ == running.caller_ ? call_->second.slots + 1 < running.call_->second.slots
                                    : caller_->second.slots + 1 < running.caller_->second.slots;
}

bool FairShare::Admits(const Claim& claim, int places) const {
  if (open() < places) return true;
  const auto known = callers_.find(CallerOf(claim, 0));
  const bool is_new = known == callers_.end();
  const int share = places / static_cast<int>(callers_.size() + (is_new ? 1 : 0));
  return open() < 2 * places && (is_new ? 0 : known->second.open) < share;
}

FairShare::Member FairShare::Join(const Claim& claim, uint64_t ticket) {
  ++turns_;
  const Account fresh{.turn = turns_, .promotion = turns_};
  Member member;
  member.priority_ = claim.priority;
  member.caller_ = callers_.try_emplace(CallerOf(claim, ticket), fresh).first;
  member.call_ = calls_.try_emplace(CallOf(claim, ticket), fresh).first;
  ++member.caller_->second.open;
  ++member.call_->second.open;
  priorities_.insert(claim.priority);
  return member;
}

void FairShare::Leave(const Member& member) {
  if (--member.caller_->second.open == 0) callers_.erase(member.caller_);
  if (--member.call_->second.open == 0) calls_.erase(member.call_);
  priorities_.erase(priorities_.find(member.priority_));
}

void FairShare::OnSlotTaken(const Member& member) {
  ++member.caller_->second.slots;
  ++member.call_->second.slots;
  member.caller_->second.turn = member.call_->second.turn = ++turns_;
}

void FairShare::OnPromoted(const Member& member) {
  member.caller_->second.promotion = member.call_->second.promotion = ++turns_;
}

void FairShare::OnSlotFreed(const Member& member) {
  --member.caller_->second.slots;
  --member.call_->second.slots;
}

}  // namespace drover
