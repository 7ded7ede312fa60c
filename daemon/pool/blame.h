#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

#include "daemon/supervisor/backoff.h"

namespace drover {

// Tracks the evidence that one request is crashing its workers (a poison request). The count resets
// whenever the request gets further than it ever has, so a long reply survives any number of
// crashes that are not its fault.
class Blame {
 public:
  // `position` is the number of tokens prefilled and generated. Returns true if it is a new record.
  bool OnProgress(int64_t position) {
    if (position <= furthest_) return false;
    *this = Blame();
    furthest_ = position;
    return true;
  }

  // `id` is the crash's id in the history of `device`.
  void OnCrash(const std::string& device, uint64_t id, bool alone) {
    crashes_.push_back({device, id, alone});
  }
  // Stops counting a crash. Returns false if it was not counted.
  bool Excuse(const std::string& device, uint64_t id) {
    return std::erase_if(crashes_, [&](const Crash& crash) {
             return crash.id == id && crash.device == device;
           }) > 0;
  }

  // A suspect must run alone on a worker until it makes new progress.
  bool suspect() const { return crashes() >= kCrashesToSuspect; }
  int crashes() const { return static_cast<int>(crashes_.size()); }
  int crashes_alone() const {
    return static_cast<int>(std::ranges::count(crashes_, true, &Crash::alone));
  }

 private:
  struct Crash {
    std::string device;
    uint64_t id;
    bool alone;
  };

  int64_t furthest_ = 0;
  std::vector<Crash> crashes_;
};

}  // namespace drover
