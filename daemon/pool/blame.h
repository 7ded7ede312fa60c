#pragma once

#include <cstdint>

#include "daemon/supervisor/backoff.h"

namespace drover {

// Decides whether a request is what kills its workers. Only crashes since it last got further than
// ever before count, so a long reply survives any number of crashes that are not its fault.
class Blame {
 public:
  // `position` counts the tokens read and sampled. True if this clears a suspect.
  bool OnProgress(int64_t position) {
    if (position <= furthest_) return false;
    const bool was_suspect = suspect();
    *this = Blame();
    furthest_ = position;
    return was_suspect;
  }

  void OnCrash(bool alone) {
    ++crashes_;
    if (alone) ++crashes_alone_;
  }

  // It must have a worker to itself until it gets further.
  bool suspect() const { return crashes_ >= kCrashesToSuspect; }
  int crashes() const { return crashes_; }
  int crashes_alone() const { return crashes_alone_; }

 private:
  int64_t furthest_ = 0;
  int crashes_ = 0;
  int crashes_alone_ = 0;
};

}  // namespace drover
