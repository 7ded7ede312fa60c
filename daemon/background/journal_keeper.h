#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "daemon/background/background.h"
#include "daemon/supervisor/asio/timer_thread.h"
#include "lib/download/files.h"

namespace drover {

// Owns the journal and its thread. It takes the journal as soon as no other daemon has it, sets a
// corrupt one aside, and saves the daemon's events and crashes in it. A daemon without the journal
// serves everything but background requests.
class JournalKeeper {
 public:
  // Both references must outlive this object.
  JournalKeeper(const ServiceContext& service, EventLog& events, KeyCheck is_key);
  ~JournalKeeper() { thread_.Stop(); }

  // Calls to it wait until Start() has tried to open the journal.
  Background& background() { return background_; }

  // The event loop must be running from here until Stop() has returned.
  void Start() { thread_.Start(); }
  // See Background for these two.
  void StopJobs();
  void Suspend();
  // `why` is as for ExitRecord::OnStopped().
  void Stop(std::string_view why);

 private:
  void Tick();
  absl::Status Open();
  absl::Status Load(const DaemonExit& last_exit);
  absl::Status SetAside(const absl::Status& damage);
  void Close(const absl::Status& why);
  void SaveHistory();

  ServiceContext service_;
  EventLog& events_;
  TimerThread thread_;
  PrivateFolder folder_;
  std::unique_ptr<ExitRecord> exit_record_;  // Null until the folder is locked.
  std::unique_ptr<Journal> journal_;
  Background background_;
  std::string problem_;  // Why the journal is not open, as last logged.
  uint64_t ticks_ = 0;
  bool stopped_ = false;
  bool history_read_ = false;
  uint64_t saved_events_ = 0;  // The event log's version.
  std::string saved_crashes_;
};

}  // namespace drover
