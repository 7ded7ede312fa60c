#include "daemon/background/journal_keeper.h"

#include <spdlog/spdlog.h>

#include <future>

#include "daemon/service/admin.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {

JournalKeeper::JournalKeeper(const ServiceContext& service, EventLog& events, KeyCheck is_key)
    : service_(service), events_(events), background_(service, thread_, events, std::move(is_key)) {
  thread_.Post([this] { Tick(); });
}

void JournalKeeper::StopJobs() {
  thread_.RunAndWait([this] { background_.StopJobs(); });
}

void JournalKeeper::Suspend() {
  thread_.RunAndWait([this] { background_.Suspend(); });
}

void JournalKeeper::Stop(std::string_view why) {
  thread_.RunAndWait([&] {
    background_.Advance();
    SaveHistory();
    Close(Failure(Reason::kShuttingDown, "the daemon is shutting down"));
    if (exit_record_) exit_record_->OnStopped(why);
    stopped_ = true;
  });
  thread_.Stop();
  exit_record_.reset();
  folder_ = {};
}

void JournalKeeper::Tick() {
  if (stopped_) return;
  if (journal_ && !journal_->damage().ok()) SetAside(journal_->damage()).IgnoreError();
  if (!journal_) {
    const absl::Status status = Open();
    if (!status.ok()) {
      // The details have paths, which are for the operator.
      Close(Failure(Reason::kJournalUnavailable,
                    "this daemon cannot open the journal of background requests: ",
                    absl::IsAlreadyExists(status) ? status.message() : "its log has the cause"));
      if (std::exchange(problem_, status.message()) != status.message())
        spdlog::warn("background requests are refused until the journal opens: {}", problem_);
    } else if (!std::exchange(problem_, "").empty()) {
      spdlog::info("the journal is open, and background requests are served");
    }
  }
  if (journal_ && ticks_++ % 3600 == 0)
    Journal::DeleteSetAside(folder_.path, SIZE_MAX,
                            absl::Now() - service_.settings.Get()->background.expiry);
  background_.Advance();
  SaveHistory();
  thread_.PostAfter(std::chrono::seconds(1), [this] { Tick(); });
}

absl::Status JournalKeeper::Open() {
  if (!exit_record_) {
    ASSIGN_OR_RETURN(folder_, PrivateFolder::Lock(service_.settings.Get()->store, "journal"));
    exit_record_ = std::make_unique<ExitRecord>(folder_.path);
  }
  absl::Status status = Load(exit_record_->previous());
  if (!absl::IsDataLoss(status)) return status;
  RETURN_IF_ERROR(SetAside(status));
  return Load(exit_record_->previous());
}

absl::Status JournalKeeper::Load(const DaemonExit& last_exit) {
  ASSIGN_OR_RETURN(journal_, Journal::Open(folder_.path));
  state::v1::Events events;
  v1::ListCrashesResponse crashes;
  RETURN_IF_ERROR(journal_->ReadHistory("events", events));
  RETURN_IF_ERROR(journal_->ReadHistory("crashes", crashes));
  saved_crashes_ = crashes.SerializeAsString();
  if (!std::exchange(history_read_, true)) {
    crashes.set_last_daemon_exit(last_exit.words);
    events_.SetEarlierRuns(std::vector(events.events().begin(), events.events().end()), crashes);
    events_.Add(DaemonEvent(
        v1::EVENT_KIND_DAEMON_STARTED,
        absl::StrCat("started as pid ", getpid(), last_exit.words.empty() ? "" : "; before that, ",
                     last_exit.words)));
  }
  return background_.Attach(*journal_, last_exit.kind);
}

absl::Status JournalKeeper::SetAside(const absl::Status& damage) {
  const std::string found(damage.message());  // `damage` may belong to the journal.
  Close(Failure(Reason::kJournalUnavailable, "the journal is corrupt, and was set aside"));
  ASSIGN_OR_RETURN(const std::filesystem::path aside, Journal::SetAside(folder_.path));
  events_.Add(DaemonEvent(v1::EVENT_KIND_JOURNAL_FAILED,
                          absl::StrCat("the journal is corrupt (", found, "), and was moved to ",
                                       aside.string(), "; its background requests are lost")));
  return absl::OkStatus();
}

void JournalKeeper::Close(const absl::Status& why) {
  background_.Detach(why);
  journal_.reset();
}

// A write that fails is tried again at the next tick.
void JournalKeeper::SaveHistory() {
  const uint64_t version = events_.version();
  if (!journal_ || version == saved_events_) return;
  const auto listed = std::make_shared<std::promise<v1::ListCrashesResponse>>();
  ListCrashes(service_, "", [listed](const absl::StatusOr<v1::ListCrashesResponse>& list) {
    listed->set_value(list.value_or(v1::ListCrashesResponse()));
  });
  v1::ListCrashesResponse crashes = listed->get_future().get();
  crashes.clear_last_daemon_exit();
  if (std::string bytes = crashes.SerializeAsString(); bytes != saved_crashes_) {
    if (!journal_->WriteHistory("crashes", crashes).ok()) return;
    saved_crashes_ = std::move(bytes);
  }
  state::v1::Events events;
  for (v1::Event& event : events_.Recent(SIZE_MAX)) *events.add_events() = std::move(event);
  if (journal_->WriteHistory("events", events).ok()) saved_events_ = version;
}

}  // namespace drover
