#include "daemon/supervisor/token_meter.h"

#include <algorithm>
#include <utility>

namespace drover {

TokenMeter::TokenMeter(const wire::Command& command)
    : input_(command.generate().prompt_size() + command.generate().reply_size()),
      estimated_(wire::EstimateTokens(command.generate().text().size())) {
  const wire::Encode& encode = command.encode();
  for (int i = encode.sequences_size() - 1; i >= encode.done(); --i)
    sequences_.push_back(encode.sequences(i).ids_size());
}

void TokenMeter::Count(const wire::Progress& progress, TokenCounts& counts) {
  counts.generated += progress.tokens_size();
  const int from = std::max(position_, progress.cached());
  position_ = std::max(from, std::min(progress.read(), input_));
  counts.prefilled += position_ - from + std::exchange(estimated_, 0);
  for (int i = 0; i < progress.vectors_size() && !sequences_.empty(); ++i) {
    counts.prefilled += sequences_.back();
    sequences_.pop_back();
  }
}

}  // namespace drover
