#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace drover {

// Shows the progress of a download or import on stderr: a bar on a terminal, and otherwise a line
// for every 20% of a step.
class ProgressMeter {
 public:
  ProgressMeter();
  ~ProgressMeter();

  // `total` is 0 for a step of unknown size.
  void Show(std::string_view step, uint64_t done, uint64_t total);

 private:
  struct Bar;

  void EndBar();

  std::unique_ptr<Bar> bar_;
  std::string step_;
  int shown_percent_ = -1;
};

}  // namespace drover
