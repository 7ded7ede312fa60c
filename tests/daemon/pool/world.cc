#include "tests/daemon/pool/world.h"

#include "absl/strings/str_cat.h"
#include "lib/errors/failure.h"
#include "tests/daemon/pool/sim_process.h"

namespace drover::test {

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
      std::make_unique<SimProcess>(*this, runs.emplace_back(SimRun{device, reset, now_}), listener);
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
