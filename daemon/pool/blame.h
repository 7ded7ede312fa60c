#pragma once

#include <cstdint>

#include "daemon/supervisor/backoff.h"

namespace drover {

// Tracks the evidence that one request is crashing its workers (a poison request). The count resets
// whenever the request gets further than it ever has, so a long reply survives any number of
// crashes that are not its fault.
class Blame {
 public:
  // `position` is the number of tokens prefilled and generated. Returns true if the request was a
  // suspect and is now cleared.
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

  // A suspect must run alone on a worker until it makes new progress.
  bool suspect() const { return crashes_ >= kCrashesToSuspect; }
  int crashes() const { return crashes_; }
  int crashes_alone() const { return crashes_alone_; }

 private:
  int64_t furthest_ = 0;
  int crashes_ = 0;
  int crashes_alone_ = 0;
};

}  // namespace drover
