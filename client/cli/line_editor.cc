#include "client/cli/line_editor.h"

#include <cerrno>
#include <clocale>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/strip.h"

namespace drover::cli {
namespace {

constexpr int kHistoryLines = 1000;

EditLine* OpenEditor() {
  // Prompts are UTF-8, and libedit drops what the locale cannot represent.
  std::setlocale(LC_CTYPE, "C.UTF-8");
  // A bundled ncurses would look only where it was built. The empty last entry keeps that place.
  setenv("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo:", /*overwrite=*/0);
  return el_init("drover", stdin, stderr, stderr);
}

}  // namespace

std::filesystem::path HistoryFile() {
  if (const char* state = std::getenv("XDG_STATE_HOME"); state != nullptr && *state == '/')
    return std::filesystem::path(state) / "drover/history";
  const char* home = std::getenv("HOME");
  if (home == nullptr || *home == 0) return {};
  return std::filesystem::path(home) / ".local/state/drover/history";
}

LineEditor::LineEditor(std::filesystem::path history_file)
    : history_file_(std::move(history_file)),
      history_(history_init(), history_end),
      editor_(OpenEditor(), el_end) {
  // libedit passes SIGINT on to this handler, and then gives up the line.
  struct sigaction action{};
  action.sa_handler = [](int) {};
  sigaction(SIGINT, &action, nullptr);
  HistEvent event;
  history(history_.get(), &event, H_SETSIZE, kHistoryLines);
  history(history_.get(), &event, H_SETUNIQUE, 1);
  if (!history_file_.empty()) {
    std::error_code read_only;
    std::filesystem::create_directories(history_file_.parent_path(), read_only);
    history(history_.get(), &event, H_LOAD, history_file_.c_str());
  }
  el_set(editor_.get(), EL_CLIENTDATA, this);
  el_set(editor_.get(), EL_PROMPT, &PromptOf);
  el_set(editor_.get(), EL_EDITOR, "emacs");
  el_set(editor_.get(), EL_SIGNAL, 1);
  el_set(editor_.get(), EL_HIST, history, history_.get());
  el_set(editor_.get(), EL_BIND, "^R", "em-inc-search-prev", nullptr);
  el_set(editor_.get(), EL_BIND, "^W", "ed-delete-prev-word", nullptr);
  el_set(editor_.get(), EL_BIND, "^I", "ed-insert", nullptr);
  el_source(editor_.get(), nullptr);
}

char* LineEditor::PromptOf(EditLine* editor) {
  LineEditor* self = nullptr;
  el_get(editor, EL_CLIENTDATA, &self);
  return self->prompt_.data();
}

std::optional<std::string> LineEditor::ReadLine(std::string prompt) {
  prompt_ = std::move(prompt);
  int count = 0;
  const char* typed = el_gets(editor_.get(), &count);
  if (typed == nullptr && count < 0 && errno == EINTR) {
    std::fputs("^C\n", stderr);
    return "";
  }
  if (typed == nullptr || count <= 0) return std::nullopt;
  std::string line(absl::StripSuffix(typed, "\n"));
  HistEvent event;
  if (!line.empty()) history(history_.get(), &event, H_ENTER, line.c_str());
  // libedit makes the file readable only by its owner.
  if (!history_file_.empty()) history(history_.get(), &event, H_SAVE, history_file_.c_str());
  return line;
}

}  // namespace drover::cli
