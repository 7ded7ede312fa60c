#include "daemon/service/sequences.h"

#include <algorithm>
#include "lib/errors/failure.h"

namespace drover {

std::vector<std::span<const int32_t>> IdsByPiece(const wire::TokenIds& tokenized) {
  std::vector<std::span<const int32_t>> pieces;
  int begin = 0;
  for (const int end : tokenized.ends()) {
    pieces.push_back(std::span(tokenized.ids()).subspan(begin, end - begin));
    begin = end;
  }
  return pieces;
}

std::span<const int32_t> WithoutWrapping(const wire::ModelDescription& model,
                                         std::span<const int32_t> ids) {
  const size_t lead = model.add_bos() ? 1 : 0;
  const size_t trail = model.trail_ids_size();
  const bool wrapped = ids.size() >= lead + trail && (lead == 0 || ids[0] == model.bos_id()) &&
                       std::ranges::equal(ids.last(trail), model.trail_ids());
  return wrapped ? ids.subspan(lead, ids.size() - lead - trail) : ids;
}

absl::StatusOr<wire::Sequence> MakeSequence(const wire::ModelDescription& model,
                                            std::span<const int32_t> first,
                                            std::optional<std::span<const int32_t>> second,
                                            const v1::Truncation* truncate) {
  const int asked = truncate != nullptr ? truncate->max_tokens() : 0;
  const int limit = asked > 0 ? std::min(asked, model.context()) : model.context();
  const int specials =
      (model.add_bos() ? 1 : 0) + model.trail_ids_size() + (second ? model.between_ids_size() : 0);
  const ptrdiff_t room = limit - specials;
  std::span<const int32_t> other = second.value_or(std::span<const int32_t>());
  if (const ptrdiff_t size = std::ssize(first) + std::ssize(other); size > room) {
    if (truncate == nullptr || room < 1) {
      return Failure(Reason::kPromptTooLong, "it has ", size + specials,
                     " tokens, and the limit is ", limit);
    }
    const bool first_longer = first.size() > other.size();
    std::span<const int32_t>& shorter = first_longer ? other : first;
    std::span<const int32_t>& longer = first_longer ? first : other;
    shorter = shorter.first(std::min(std::ssize(shorter), room / 2));
    longer = longer.first(room - shorter.size());
  }
  wire::Sequence sequence;
  const auto add = [&](std::span<const int32_t> ids) {
    sequence.mutable_ids()->Add(ids.begin(), ids.end());
  };
  if (model.add_bos()) sequence.add_ids(model.bos_id());
  add(first);
  if (second) {
    add(model.between_ids());
    sequence.set_second(sequence.ids_size());
    add(other);
  }
  add(model.trail_ids());
  if (sequence.ids().empty()) return Failure(Reason::kInvalidArgument, "it is empty");
  return sequence;
}

}  // namespace drover
