// Shares each model's slots and queue among its callers. A caller is an API key or, without keys,
// one API call. A call can be many requests, such as the choices of `n = 128`.
#pragma once

#include <cstdint>
#include <map>
#include <set>
#include <string>
#include <tuple>

namespace drover {

// Whose a request is, and how urgent.
struct Claim {
  std::string key;       // Identifies the API key. Empty if the daemon has none.
  uint64_t call = 0;     // The same for all requests of one call. 0 if the call has only this one.
  int32_t priority = 0;  // Lower is more urgent.
  bool background = false;  // A shutdown does not wait for it, since the next daemon resumes it.

  auto operator<=>(const Claim&) const = default;
};

// The accounts of one model's callers. Used on the host's thread only.
class FairShare {
 private:
  struct Account {
    int open = 0;
    int slots = 0;
    uint64_t turn = 0;       // When it arrived, or last got a slot.
    uint64_t promotion = 0;  // When it arrived, or last had a request promoted (see aging.h).
  };
  // By key and call. A key's own account has call 0, and a request without a call has its ticket.
  using Accounts = std::map<std::tuple<std::string, uint64_t, uint64_t>, Account>;

 public:
  // An open request's entry.
  class Member {
   public:
    // The lowest goes first: that of the caller, and then the call, with the fewest slots. Ties go
    // to a request that has `started`, and then take turns.
    auto Rank(bool started) const {
      return std::tuple(priority_, caller_->second.slots, call_->second.slots, !started,
                        caller_->second.turn, call_->second.turn);
    }
    // The lowest is promoted next, so that callers, and then their calls, take turns.
    auto PromotionRank() const {
      return std::pair(caller_->second.promotion, call_->second.promotion);
    }
    // Whether this request may take the slot of `running`: it is more urgent, or the exchange makes
    // the shares more equal. Neither can be undone by another exchange.
    bool Outranks(const Member& running) const;

   private:
    friend class FairShare;
    Accounts::iterator caller_;
    Accounts::iterator call_;
    int32_t priority_ = 0;
  };

  // Whether another request may wait. When all `places` are taken, a caller with less than an equal
  // share is still admitted, up to twice `places` in all, so no admitted request is ever dropped.
  bool Admits(const Claim& claim, int places) const;
  Member Join(const Claim& claim, uint64_t ticket);
  void Leave(const Member& member);
  void OnSlotTaken(const Member& member);
  void OnPromoted(const Member& member);
  static void OnSlotFreed(const Member& member);

  int open() const { return static_cast<int>(priorities_.size()); }
  bool HasMoreUrgentThan(int32_t priority) const {
    return open() > 0 && *priorities_.begin() < priority;
  }

 private:
  Accounts callers_;
  Accounts calls_;
  std::multiset<int32_t> priorities_;  // Of each open request.
  uint64_t turns_ = 0;
};

}  // namespace drover
