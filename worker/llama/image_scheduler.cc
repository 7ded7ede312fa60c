#include "worker/llama/image_scheduler.h"

#include <algorithm>

namespace drover {

std::optional<ImageScheduler::Choice> ImageScheduler::Choose(std::vector<Sequence>& sequences) {
  std::optional<Choice> encoded;
  std::vector<Choice> unencoded;
  for (Sequence& sequence : sequences) {
    if (sequence.waits || !text_.IsAtImage(sequence)) continue;
    const ImageRun* run = sequence.RunFrom(cache_.Size(sequence.slot));
    if (!sequence.embedding || sequence.embedding_at != run->begin) {
      sequence.embedding = encoder_.Find(*run);
      sequence.embedding_at = run->begin;
    }
    if (!sequence.embedding) unencoded.push_back({&sequence, run});
    if (sequence.embedding && !encoded) encoded = {&sequence, run};
  }
  // If there is both prefill and encoding to do, they take turns.
  encoding_first_ = !encoding_first_;
  if (unencoded.empty() || (encoded && !encoding_first_)) return encoded;
  for (const Choice& choice : unencoded) {
    if (encoder_.IsWorkingOn(*choice.run)) return choice;
  }
  // The encoder alternates between the oldest request and the one with the fewest tokens left, so
  // that neither large nor small ones can starve.
  shortest_first_ = !shortest_first_;
  return *std::ranges::min_element(unencoded, {}, [&](const Choice& choice) {
    return shortest_first_ ? text_.UncachedTokens(*choice.sequence) : 0;
  });
}

}  // namespace drover
