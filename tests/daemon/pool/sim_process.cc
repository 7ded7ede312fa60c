#include "tests/daemon/pool/sim_process.h"

#include "absl/strings/str_cat.h"
#include "proto/checkpoints.h"

namespace drover::test {
namespace {

constexpr absl::Duration kStepTime = absl::Milliseconds(40);
constexpr int kVocabulary = 100'003;
// Only a trial is sized by the context, and this keeps it short. A model whose source starts
// with "sized" gets the context that it is loaded with instead.
constexpr int kTrialContext = 4;
// A model whose source is "checkpoints" makes them, with a byte for each token.
constexpr int kCheckpointContext = 400;

}  // namespace

int32_t NextToken(const std::vector<int32_t>& ids) {
  uint32_t hash = 1;
  for (const int32_t id : ids) hash = hash * 31 + id;
  return static_cast<int32_t>(hash % kVocabulary);
}

SimProcess::SimProcess(World& world, SimRun& run, ProcessListener& listener)
    : world_(world), run_(run), listener_(listener) {
  if (run.is_reset) {
    world.broken_devices.erase(run.device);
    Later(absl::Seconds(1), [this] { Break(""); });
  }
}

SimProcess::~SimProcess() { world_.processes_.erase(run_.device); }

uint64_t SimProcess::MemoryBytes() const { return world_.memory; }

void SimProcess::Send(const wire::Command& command, SharedFd file) {
  if (command.generate().has_checkpoint() != (file != nullptr))
    world_.violations.emplace_back("a checkpoint and its file did not come together");
  if (Killed()) world_.violations.emplace_back("a command went to a killed worker");
  if (command.has_generate()) given_[command.id()] = command.generate().prompt(0);
  if (command.has_cancel()) given_.erase(command.id());
  Later(absl::Milliseconds(5), [this, command] {
    if (!silent_) Obey(command);
  });
}

void SimProcess::Kill(absl::Duration /*grace*/) {
  run_.killed = world_.Now();
  for (const auto& [id, first] : given_) run_.running_at_kill.insert(first);
  silent_ = true;
  Later(unkillable_ ? absl::Seconds(25) : absl::Milliseconds(10), [this] {
    run_.gone = true;
    listener_.OnGone(run_.is_reset
                         ? ExitStatus()
                         : ExitStatus{.signal = world_.crashes_are_oom ? SIGKILL : signal_,
                                      .out_of_memory = world_.crashes_are_oom});
  });
}

void SimProcess::Inject(Fault fault) {
  if (Killed() || run_.is_reset) return;
  run_.faulted = true;
  unkillable_ = unkillable_ || fault == Fault::kUnkillable;
  stalled_ = stalled_ || fault == Fault::kStall;
  if (fault == Fault::kForeignFrame) {
    wire::Report report;
    report.set_id(1'000'000);
    report.mutable_progress()->add_tokens()->set_id(1);
    Report(report);
  }
  silent_ = silent_ || fault != Fault::kStall;
  if (fault == Fault::kCrash) signal_ = SIGSEGV;
  if (fault == Fault::kCrash || fault == Fault::kGarble || fault == Fault::kKillFromOutside) {
    Later(absl::Milliseconds(5),
          [this, fault] { Break(fault == Fault::kGarble ? "sent noise" : ""); });
  }
}

bool SimProcess::Killed() const { return run_.killed != absl::InfiniteFuture(); }

void SimProcess::Break(const std::string& why) {
  if (!Killed()) listener_.OnBroken(why);
}

void SimProcess::Later(absl::Duration delay, std::function<void()> action) {
  world_.After(delay, [alive = std::weak_ptr(alive_), action = std::move(action)] {
    if (!alive.expired()) action();
  });
}

void SimProcess::Report(const wire::Report& report, absl::Duration delay) {
  if (silent_) return;
  Later(delay, [this, report] {
    if (Killed()) return;
    if (report.last()) given_.erase(report.id());
    listener_.OnReport(report);
  });
}

void SimProcess::Beat(absl::Duration interval) {
  wire::Report report;
  report.mutable_heartbeat()->mutable_stepping()->set_done(steps_);
  report.mutable_heartbeat()->mutable_stepping()->set_busy(stepping_);
  Report(report);
  if (!silent_) Later(interval, [this, interval] { Beat(interval); });
}

void SimProcess::Obey(const wire::Command& command) {
  wire::Report report;
  report.set_id(command.id());
  report.set_last(command.id() != 0);
  if (command.has_setup()) {
    run_.threads = command.setup().threads();
    if (world_.broken_devices.contains(run_.device) || run_.threads == world_.failing_threads)
      return Inject(Fault::kCrash);
    report.mutable_hello()->set_version(wire::kVersion);
    Report(report);
    Beat(absl::Milliseconds(command.setup().heartbeat_ms()));
    report.set_opened("simulated");
    report.set_device_memory(world_.device_memory[run_.device]);
    Report(report);
  } else if (command.has_load()) {
    if (command.load().path() == "crashes") return Inject(Fault::kCrash);
    slots_[command.model()] = command.load().slots();
    report.mutable_loaded()->set_fingerprint(world_.fingerprint);
    report.mutable_loaded()->set_can_resume(world_.can_resume &&
                                            command.load().path() != "no-resume");
    report.mutable_loaded()->set_vocabulary_size(kVocabulary);
    report.mutable_loaded()->set_width(world_.width);
    report.mutable_loaded()->set_context(
        command.load().path().starts_with("sized") ? command.load().context() : kTrialContext);
    if (command.load().checkpoint_bytes() > 0 && command.load().path() == "checkpoints") {
      layouts_[command.model()] = absl::StrCat(world_.fingerprint, command.load().slots());
      report.mutable_loaded()->set_cache_layout(layouts_[command.model()]);
      report.mutable_loaded()->set_context(kCheckpointContext);
    }
    if (world_.damaged_files.contains(command.load().path()) || command.load().slots() > 100)
      report.set_error("the file is truncated");
    Report(report, absl::Milliseconds(command.load().path() == "large" ? 3000 : 100));
  } else if (command.has_unload()) {
    if (std::ranges::any_of(calls_,
                            [&](const auto& c) { return c.second.model == command.model(); }))
      world_.violations.emplace_back("a model was unloaded under a call");
    slots_.erase(command.model());
    Report(report);
  } else if (command.has_probe()) {
    report.mutable_probed();
    if (!stalled_) Report(report);
  } else if (command.has_tokenize()) {
    for (const int32_t id : {-1, -2}) report.mutable_tokenized()->add_ids(kVocabulary + id);
    report.mutable_tokenized()->add_ends(2);
    Report(report);
  } else if (command.has_cancel()) {
    calls_.erase(command.id());
  } else {
    Call& call = calls_[command.id()] = {command.generate()};
    call.ids.assign(call.generate.prompt().begin(), call.generate.prompt().end());
    call.ids.insert(call.ids.end(), call.generate.reply().begin(), call.generate.reply().end());
    call.model = command.model();
    if (call.generate.has_checkpoint()) Restore(call);
    const auto used =
        std::ranges::count_if(calls_, [&](const auto& c) { return c.second.model == call.model; });
    if (used > slots_[call.model]) world_.violations.emplace_back("more calls than slots");
    if (!std::exchange(stepping_, true)) Later(kStepTime, [this] { Step(); });
  }
}

void SimProcess::Restore(Call& call) {
  const wire::Checkpoint& checkpoint = call.generate.checkpoint();
  if (checkpoint.layout() != layouts_[call.model] ||
      checkpoint.scope() != call.generate.cache_scope())
    world_.violations.emplace_back("a call was given another's checkpoint");
  if (world_.restores_crash) Inject(Fault::kCrash);
  call.read = call.saved = call.restored =
      UsableTokens(checkpoint, std::span(call.ids).first(call.ids.size() - 1));
}

void SimProcess::SaveIfDue(Call& call) {
  if (layouts_[call.model].empty() || call.read < call.saved + 4 ||
      call.read > world_.most_saved_tokens)
    return;
  call.saved = call.read;
  wire::Report report;
  report.set_model(call.model);
  wire::Checkpoint& checkpoint = *report.mutable_checkpoint();
  checkpoint.set_layout(layouts_[call.model]);
  checkpoint.set_scope(call.generate.cache_scope());
  checkpoint.mutable_ids()->Assign(call.ids.begin(),
                                   call.ids.begin() + static_cast<ptrdiff_t>(call.read));
  checkpoint.set_rewinds(true);
  checkpoint.set_bytes(call.read);
  Report(report);
}

void SimProcess::Step() {
  if (silent_ || stalled_) return;
  if (world_.dying_devices.contains(run_.device)) return Inject(Fault::kCrash);
  for (const auto& [id, call] : calls_) {
    if (call.generate.plan().seed() == 1 &&
        std::ssize(call.ids) == call.generate.prompt_size() + 2 &&
        call.read + 4 >= call.ids.size()) {
      return Inject(Fault::kCrash);
    }
  }
  ++steps_;
  for (auto next = calls_.begin(); next != calls_.end();) {
    Call& call = next->second;
    wire::Report report;
    report.set_id(next->first);
    report.set_sequence(call.sequence++);
    call.read = std::min(call.read + 4, call.ids.size());
    report.mutable_progress()->set_read(static_cast<int>(call.read));
    report.mutable_progress()->set_cached(static_cast<int>(call.restored));
    if (call.read == call.ids.size()) {
      report.mutable_progress()->add_tokens()->set_id(call.ids.emplace_back(NextToken(call.ids)));
      report.set_last(std::ssize(call.ids) ==
                      call.generate.prompt_size() + call.generate.plan().max_tokens());
    }
    Report(report);
    SaveIfDue(call);
    next = report.last() ? calls_.erase(next) : std::next(next);
  }
  stepping_ = !calls_.empty();
  if (stepping_) Later(kStepTime, [this] { Step(); });
}

}  // namespace drover::test
