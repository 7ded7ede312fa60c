#include "worker/llama/image_scheduler.h"

#include <algorithm>

namespace drover {

std::optional<ImageScheduler::Choice> ImageScheduler::Choose(std::vector<Sequence>& sequences) {
  std::vector<Choice> unencoded;
  for (Sequence& sequence : sequences) {
    if (sequence.waits || !text_.IsAtImage(sequence)) continue;
    const ImageRun* run = sequence.RunFrom(cache_.Size(sequence.slot));
    if (!sequence.embedding || sequence.embedding_at != run->begin) {
      sequence.embedding = encoder_.Find(*run);
      sequence.embedding_at = run->begin;
    }
    if (sequence.embedding) return Choice{&sequence, run};
    unencoded.push_back({&sequence, run});
  }
  if (unencoded.empty()) return std::nullopt;
  for (const Choice& choice : unencoded) {
    if (encoder_.IsWorkingOn(*choice.run)) return choice;
  }
  // In order of arrival, but every other run is the shortest prompt's, so that none can starve.
  short_first_ = !short_first_;
  return *std::ranges::min_element(unencoded, {}, [&](const Choice& choice) {
    return short_first_ ? text_.UncachedTokens(*choice.sequence) : 0;
  });
}

}  // namespace drover
