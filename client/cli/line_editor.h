#pragma once

#include <histedit.h>

#include <filesystem>
#include <memory>
#include <optional>
#include <string>

namespace drover::cli {

// Under $XDG_STATE_HOME or $HOME. Empty if neither is set.
std::filesystem::path HistoryFile();

// Reads lines from the terminal with libedit. The prompt and the echo go to stderr, so that stdout
// gets only replies.
class LineEditor {
 public:
  // The last 1,000 lines are kept in `history_file`, unless that is empty.
  explicit LineEditor(std::filesystem::path history_file);
  LineEditor(const LineEditor&) = delete;
  LineEditor& operator=(const LineEditor&) = delete;

  // Without its line break. Empty after Ctrl-C, and nothing at the end of the input.
  std::optional<std::string> ReadLine(std::string prompt);

 private:
  static char* PromptOf(EditLine* editor);

  std::filesystem::path history_file_;
  std::string prompt_;
  std::unique_ptr<History, void (*)(History*)> history_;
  std::unique_ptr<EditLine, void (*)(EditLine*)> editor_;
};

}  // namespace drover::cli
