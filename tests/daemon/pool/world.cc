#include "tests/daemon/pool/world.h"

#include <csignal>

#include "absl/strings/str_cat.h"
#include "lib/errors/failure.h"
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

// Depends on every id so far, so a reply that is resumed from the wrong place goes wrong.
int32_t NextToken(const std::vector<int32_t>& ids) {
  uint32_t hash = 1;
  for (const int32_t id : ids) hash = hash * 31 + id;
  return static_cast<int32_t>(hash % kVocabulary);
}

}  // namespace

std::vector<int32_t> SimRequest::Expected() const {
  std::vector<int32_t> ids = prompt;
  for (int i = 0; i < length; ++i) ids.push_back(NextToken(ids));
  return {ids.end() - length, ids.end()};
}

void SimRequest::OnDescribed(const ModelSettingsPtr& /*settings*/,
                             const DescriptionPtr& /*description*/) {
  wire::Command command;
  command.mutable_generate()->mutable_prompt()->Assign(prompt.begin(), prompt.end());
  command.mutable_generate()->mutable_reply()->Assign(reply.begin(), reply.end());
  command.mutable_generate()->set_cache_scope(scope);
  command.mutable_generate()->mutable_plan()->set_max_tokens(length);
  command.mutable_generate()->mutable_plan()->set_seed(poison ? 1 : 0);
  world->pool().Run(ticket, std::move(command));
}

void SimRequest::OnPlaced(const std::string& where, bool resumed) {
  device = where;
  resumes += resumed ? 1 : 0;
}

void SimRequest::OnReport(const wire::Report& report) {
  restored = report.progress().cached();
  for (const wire::Token& token : report.progress().tokens()) reply.push_back(token.id());
  if (report.last() || ends > 0) End(absl::OkStatus());
}

bool SimRequest::DiscardOutput() {
  if (streamed && !reply.empty()) return false;
  reply.clear();
  return true;
}

void SimRequest::End(const absl::Status& outcome) {
  ++ends;
  status = outcome;
  ended_at = world->Now();
  events_at_end = world->events.size();
  if (world->daemon_is_up()) world->pool().Close(ticket, outcome.ok());
}

void SimRequest::Cancel() {
  if (ends == 0) End(Failure(Reason::kCancelled, "cancelled"));
}

// Commands and reports take time to arrive, so cancels leave late frames.
class World::Process final : public HostProcess {
 public:
  Process(World& world, SimRun& run, ProcessListener& listener)
      : world_(world), run_(run), listener_(listener) {
    if (run.is_reset) {
      world.broken_devices.erase(run.device);
      Later(absl::Seconds(1), [this] { Break(""); });
    }
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() override { world_.processes_.erase(run_.device); }

  int pid() const override { return 100; }
  uint64_t MemoryBytes() const override { return world_.memory; }
  std::vector<std::string> StderrTail() const override { return {}; }

  SharedFd TakeSealedFile(uint64_t /*bytes*/) override { return std::make_shared<Fd>(); }

  void Send(const wire::Command& command, SharedFd file) override {
    if (command.generate().has_checkpoint() != (file != nullptr))
      world_.violations.emplace_back("a checkpoint and its file did not come together");
    if (Killed()) world_.violations.emplace_back("a command went to a killed worker");
    if (command.has_generate()) given_[command.id()] = command.generate().prompt(0);
    if (command.has_cancel()) given_.erase(command.id());
    Later(absl::Milliseconds(5), [this, command] {
      if (!silent_) Obey(command);
    });
  }

  void SetLogAll(bool /*all*/) override {}

  void Kill(absl::Duration /*grace*/) override {
    run_.killed = world_.now_;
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

  void Inject(Fault fault) {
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

 private:
  struct Call {
    wire::Generate generate;
    std::vector<int32_t> ids;
    size_t read = 0;
    uint32_t sequence = 0;
    std::string model;
    size_t restored = 0;
    size_t saved = 0;
  };

  bool Killed() const { return run_.killed != absl::InfiniteFuture(); }
  void Break(const std::string& why) {
    if (!Killed()) listener_.OnBroken(why);
  }

  void Later(absl::Duration delay, std::function<void()> action) {
    world_.After(delay, [alive = std::weak_ptr(alive_), action = std::move(action)] {
      if (!alive.expired()) action();
    });
  }

  void Report(const wire::Report& report, absl::Duration delay = absl::Milliseconds(5)) {
    if (silent_) return;
    Later(delay, [this, report] {
      if (Killed()) return;
      if (report.last()) given_.erase(report.id());
      listener_.OnReport(report);
    });
  }

  void Beat(absl::Duration interval) {
    wire::Report report;
    report.mutable_heartbeat()->mutable_stepping()->set_done(steps_);
    report.mutable_heartbeat()->mutable_stepping()->set_busy(stepping_);
    Report(report);
    if (!silent_) Later(interval, [this, interval] { Beat(interval); });
  }

  void Obey(const wire::Command& command) {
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
      const auto used = std::ranges::count_if(
          calls_, [&](const auto& c) { return c.second.model == call.model; });
      if (used > slots_[call.model]) world_.violations.emplace_back("more calls than slots");
      if (!std::exchange(stepping_, true)) Later(kStepTime, [this] { Step(); });
    }
  }

  void Restore(Call& call) {
    const wire::Checkpoint& checkpoint = call.generate.checkpoint();
    if (checkpoint.layout() != layouts_[call.model] ||
        checkpoint.scope() != call.generate.cache_scope())
      world_.violations.emplace_back("a call was given another's checkpoint");
    if (world_.restores_crash) Inject(Fault::kCrash);
    call.read = call.saved = call.restored =
        UsableTokens(checkpoint, std::span(call.ids).first(call.ids.size() - 1));
  }

  void SaveIfDue(Call& call) {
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

  void Step() {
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

  World& world_;
  SimRun& run_;
  ProcessListener& listener_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::map<std::string, int> slots_;
  std::map<std::string, std::string> layouts_;
  std::map<uint64_t, Call> calls_;
  std::map<uint64_t, int32_t> given_;  // The calls that the daemon believes to be running.
  uint64_t steps_ = 0;
  bool stepping_ = false;
  bool silent_ = false;
  bool stalled_ = false;
  bool unkillable_ = false;
  int signal_ = SIGKILL;
};

Settings World::SettingsFor(int devices) {
  Settings settings;
  settings.supervision.stall_timeout = absl::Seconds(8);
  settings.supervision.load_timeout = absl::Seconds(10);
  ModelSettings& model =
      settings.models.emplace_back(ModelSettings{.name = "m", .source = "good", .slots = 2});
  for (int i = 0; i < devices; ++i) {
    settings.devices.push_back({.name = model.devices.emplace_back(absl::StrCat("d", i))});
  }
  return settings;
}

World::World(Settings settings, uint64_t seed) : settings_(std::move(settings)), random_(seed) {
  StartDaemon();
}

void World::StartDaemon() {
  pool_ = std::make_unique<Pool>(
      settings_, *this,
      Pool::Observers{[this](const v1::Event& event) { events.push_back(event); }, [] {}});
  for (const ModelSettings& model : settings_.models) {
    absl::StatusOr<ModelFile> file = ModelFile{model.source};
    if (model.source.empty()) file = absl::NotFoundError("no file");
    pool_->SetModelFile(model.source, file);
  }
}

World::~World() = default;

std::shared_ptr<SimRequest> World::Send(SimRequest request) {
  auto sent = std::make_shared<SimRequest>(std::move(request));
  sent->world = this;
  sent_.push_back(sent);
  if (daemon_is_up()) Open(sent);
  return sent;
}

void World::Open(const std::shared_ptr<SimRequest>& request) {
  const absl::StatusOr<Ticket> ticket = pool_->Open(
      request->model, true, absl::StrCat("r", request->prompt[0]), request, request->claim);
  request->ticket = ticket.value_or(0);
  if (!ticket.ok()) request->End(ticket.status());
}

void World::KillDaemon(absl::Duration downtime) {
  if (!daemon_is_up()) return;
  pool_.reset();
  for (SimRun& run : runs) {
    run.killed = std::min(run.killed, now_);
    run.gone = true;
  }
  for (const std::shared_ptr<SimRequest>& request : sent_) {
    if (request->ends > 0) continue;
    // Tokens that were still on their way are lost.
    request->reply.resize(request->streamed ? random_() % (request->reply.size() + 1) : 0);
    ++request->reconnects;
  }
  After(downtime, [this] {
    StartDaemon();
    for (const std::shared_ptr<SimRequest>& request : sent_) {
      if (request->ends == 0) Open(request);
    }
  });
}

void World::Inject(const std::string& device, Fault fault) {
  if (processes_.contains(device)) processes_.at(device)->Inject(fault);
}

void World::After(absl::Duration delay, std::function<void()> action) {
  agenda_.emplace(now_ + delay, std::move(action));
}

// As the real loop does: one input, and then the pool advances.
void World::Step(absl::Time limit) {
  now_ = std::min({wake_, limit, agenda_.empty() ? limit : agenda_.begin()->first});
  if (!agenda_.empty() && agenda_.begin()->first == now_)
    agenda_.extract(agenda_.begin()).mapped()();
  wake_ = daemon_is_up() ? pool_->Advance() : absl::InfiniteFuture();
}

void World::RunFor(absl::Duration span) {
  wake_ = now_;
  for (const absl::Time end = now_ + span; now_ < end;) Step(end);
}

bool World::RunUntil(const std::function<bool()>& condition) {
  wake_ = now_;
  for (const absl::Time end = now_ + absl::Hours(1); now_ < end; Step(end)) {
    if (condition()) return true;
  }
  return false;
}

std::unique_ptr<HostProcess> World::Start(const std::string& device, bool reset,
                                          ProcessListener& listener) {
  for (const SimRun& run : runs) {
    if (run.device == device && !run.gone) violations.push_back("two processes on " + device);
  }
  auto process =
      std::make_unique<Process>(*this, runs.emplace_back(SimRun{device, reset, now_}), listener);
  processes_[device] = process.get();
  return process;
}

absl::StatusOr<std::unique_ptr<HostProcess>> World::StartWorker(const DeviceSettings& device,
                                                                ProcessListener& listener) {
  return Start(device.name, false, listener);
}

absl::StatusOr<std::unique_ptr<HostProcess>> World::StartReset(const DeviceSettings& device,
                                                               ProcessListener& listener) {
  return Start(device.name, true, listener);
}

}  // namespace drover::test
