#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "lib/process/fd.h"

namespace drover {

// How a run of the daemon ended.
struct DaemonExit {
  enum Kind {
    kUnknown,  // There was no earlier run.
    kStopped,
    kCrashed,  // By a signal that a fault of its own causes.
    kKilled,   // By SIGKILL, or together with the machine.
  } kind = kUnknown;
  std::string words;
};

// A small file that tells the next run how this one ended. It is apart from the journal's database,
// so that a signal handler can write it. A process may have only one.
class ExitRecord {
 public:
  // Reads the last run's record from the locked `folder`, and starts this run's.
  explicit ExitRecord(const std::filesystem::path& folder);
  ExitRecord(const ExitRecord&) = delete;
  ExitRecord& operator=(const ExitRecord&) = delete;
  ~ExitRecord();

  const DaemonExit& previous() const { return previous_; }
  // `why` completes the sentence "the daemon stopped ...".
  void OnStopped(std::string_view why);

 private:
  void Write(std::string_view detail, char kind);

  Fd file_;
  DaemonExit previous_;
};

}  // namespace drover
