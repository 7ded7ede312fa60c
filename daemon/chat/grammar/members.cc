#include "daemon/chat/grammar/members.h"

#include <algorithm>
#include <bit>

#include "daemon/chat/grammar/refusal.h"

namespace drover {
namespace {

constexpr uint64_t kMaxCounted = 16;

// Drops the bounds that are too high to count to. Returns the count above which nothing changes.
uint64_t LimitCounts(Members& members) {
  const uint64_t required = std::ranges::count(members.listed, true, &Members::Listed::required);
  if (std::max(members.least, required) > members.most ||
      (members.other.empty() && members.least > members.listed.size()))
    Refuse("bounds that no number of members fits");
  if (members.least > kMaxCounted) members.least = 0;
  if (members.most > kMaxCounted) members.most = kUnbounded;
  return std::max<uint64_t>(members.most == kUnbounded ? members.least : members.most, 1);
}

// Matches the unlisted members, after `count` members. Empty if nothing fits.
std::string Others(Grammar& grammar, const Members& members, uint64_t count) {
  const uint64_t least = members.least - std::min(members.least, count);
  if (members.other.empty()) return least > 0 ? "" : std::string(Grammar::kNothing);
  const uint64_t most =
      members.most == kUnbounded ? kUnbounded : members.most - std::min(members.most, count);
  if (count == 0) return grammar.List(members.other, members.separator, least, most);
  return grammar.Repeat(members.separator + " " + members.other, least, most);
}

// A state machine whose state is the set of tracked members that were written, and a count.
class AnyOrderBuilder {
 public:
  AnyOrderBuilder(Grammar& grammar, Members members, size_t tracked)
      : grammar_(grammar), members_(std::move(members)), cap_(LimitCounts(members_)) {
    std::ranges::stable_partition(members_.listed, &Members::Listed::required);
    std::vector<std::string> loose;
    for (const auto& [expression, required] : members_.listed) {
      if (tracked_.size() >= (required ? kMaxTrackedMembers : tracked)) {
        loose.push_back(expression);
        continue;
      }
      if (required) required_ |= 1U << tracked_.size();
      tracked_.push_back(grammar.Rule(expression));
    }
    if (!members_.other.empty()) loose.push_back(members_.other);
    if (!loose.empty()) loose_ = grammar.AnyOf(loose);
  }

  std::string Rest(uint32_t seen, uint64_t count) {
    count = std::min(count, cap_);
    const auto [known, added] = states_.try_emplace({seen, count});
    if (!added || grammar_.full()) return known->second;
    std::string name = known->second = grammar_.Declare();
    std::vector<std::string> picks;
    const auto pick = [&](const std::string& member, uint32_t after) {
      if (count + 1 + std::popcount(required_ & ~after) <= members_.most)
        picks.push_back(member + " " + Rest(after, count + 1));
    };
    for (size_t i = 0; i < tracked_.size(); ++i) {
      if ((seen >> i & 1) == 0) pick(tracked_[i], seen | 1U << i);
    }
    if (!loose_.empty()) pick(loose_, seen);
    std::string body(Grammar::kNothing);
    if (!picks.empty()) {
      const bool may_end = (required_ & ~seen) == 0 && count >= members_.least;
      body = absl::StrCat(count > 0 ? members_.separator : "", " ", grammar_.AnyOf(picks),
                          may_end ? " | " + body : "");
    }
    grammar_.Define(name, body);
    return name;
  }

 private:
  Grammar& grammar_;
  Members members_;
  uint64_t cap_;
  std::vector<std::string> tracked_;
  uint32_t required_ = 0;  // A bit for each of `tracked_`.
  std::string loose_;
  std::map<std::pair<uint32_t, uint64_t>, std::string> states_;
};

}  // namespace

std::string ListedOrder(Grammar& grammar, Members members) {
  if (members.listed.empty() && !members.other.empty() && members.least <= members.most)
    return Others(grammar, members, 0);
  const uint64_t cap = LimitCounts(members);
  // Built from the last member backwards. rest[n] matches the remaining members once n have been
  // written, and is empty if nothing fits.
  std::vector<std::string> rest;
  for (uint64_t count = 0; count <= cap; ++count) rest.push_back(Others(grammar, members, count));
  for (auto member = members.listed.rbegin(); member != members.listed.rend(); ++member) {
    for (uint64_t count = 0; count <= cap; ++count) {
      std::vector<std::string> choices;
      if (const std::string& after = rest[std::min(count + 1, cap)];
          count < members.most && !after.empty()) {
        choices.push_back(
            absl::StrCat(count > 0 ? members.separator : "", " ", member->expression, " ", after));
      }
      if (!member->required && !rest[count].empty()) choices.push_back(rest[count]);
      rest[count] = choices.empty() ? "" : grammar.AnyOf(choices);
    }
  }
  return rest[0];
}

std::string AnyOrder(Grammar& grammar, Members members, size_t tracked) {
  if (members.listed.empty()) return ListedOrder(grammar, std::move(members));
  return AnyOrderBuilder(grammar, std::move(members), tracked).Rest(0, 0);
}

}  // namespace drover
