#include "lib/download/meter.h"

#include <unistd.h>

#include <algorithm>
#include <indicators/progress_bar.hpp>
#include <iostream>

#include "absl/strings/str_cat.h"
#include "lib/text/display.h"

namespace drover {

struct ProgressMeter::Bar {
  indicators::ProgressBar bar{indicators::option::BarWidth{20},
                              indicators::option::ShowPercentage{true},
                              indicators::option::Stream{std::cerr}};
};

ProgressMeter::ProgressMeter(std::function<void(const std::string&)> write_line)
    : write_line_(std::move(write_line)) {
  if (!write_line_) write_line_ = [](const std::string& line) { std::cerr << line + "\n"; };
}
ProgressMeter::~ProgressMeter() { EndBar(); }

void ProgressMeter::EndBar() {
  if (bar_ && !bar_->bar.is_completed()) std::cerr << '\n';
  bar_.reset();
}

void ProgressMeter::Show(std::string_view step, uint64_t done, uint64_t total) {
  // A smaller file finishes too quickly for a progress bar to be useful.
  constexpr uint64_t kWorthABar = 4 << 20;
  if (step != step_) {
    EndBar();
    step_ = step;
    shown_percent_ = -1;
  }
  const bool terminal = isatty(STDERR_FILENO) != 0;
  int percent = total < kWorthABar ? 100 : static_cast<int>(std::min(done, total) * 100 / total);
  if (!terminal) percent -= percent % 20;
  if (percent <= shown_percent_) return;
  shown_percent_ = percent;

  if (total < kWorthABar) {
    write_line_(Printable(step));
  } else if (!terminal) {
    write_line_(absl::StrCat(Printable(step), ": ", percent, "% of ", FormatBytes(total)));
  } else {
    if (!bar_) bar_ = std::make_unique<Bar>();
    bar_->bar.set_option(indicators::option::PrefixText{Printable(step, 32) + " "});
    bar_->bar.set_option(indicators::option::PostfixText{"of " + FormatBytes(total)});
    bar_->bar.set_progress(percent);
  }
}

}  // namespace drover
