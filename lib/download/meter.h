#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

namespace drover {

// Shows the progress of a download or import on stderr: a bar on a terminal, and otherwise a line
// for every 20% of a step.
class ProgressMeter {
 public:
  // `write_line` takes the lines, without their line breaks. By default they go to stderr.
  explicit ProgressMeter(std::function<void(const std::string&)> write_line = nullptr);
  ~ProgressMeter();

  // `total` is 0 for a step of unknown size.
  void Show(std::string_view step, uint64_t done, uint64_t total);

 private:
  struct Bar;

  void EndBar();

  std::function<void(const std::string&)> write_line_;
  std::unique_ptr<Bar> bar_;
  std::string step_;
  int shown_percent_ = -1;
};

}  // namespace drover
