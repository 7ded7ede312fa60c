#include "daemon/pool/pool.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"
#include "lib/text/display.h"

namespace drover {
namespace {

// Requests that need no slot are short, so this many are admitted however small the queue is.
constexpr int kMinWithoutSlot = 64;

}  // namespace

Pool::Pool(const Settings& settings, Host& host, Observers observers)
    : host_(host),
      observers_(std::move(observers)),
      devices_(rules_, host, *this),
      requests_(host, [this](const Job& job) { checkpoints_.OnClosed(job); }),
      checkpoints_(devices_, requests_, observers_.checkpoints),
      dispatcher_(models_, devices_, requests_, checkpoints_, limits_, host, *this),
      recovery_(devices_, requests_, checkpoints_, rules_, host, *this) {
  Reconfigure(settings);
}

absl::Time Pool::Advance() {
  while (true) {
    Deadlines deadlines(host_.Now());
    AdvanceModelChanges();
    if (devices_.RemoveUnused(requests_)) changed_ = true;
    devices_.UpdateDemand(requests_);
    AdvanceShutdown(deadlines);
    if (changed_) devices_.RestartOutdated(models_);
    devices_.ShareRam();
    for (const auto& device : devices_.all()) device->Advance(deadlines);
    // Before anyone sees a failure that going back would cure.
    if (AdvanceRollout()) continue;
    recovery_.JudgeAccused();
    const bool changed = std::exchange(changed_, false);
    if (changed) {
      checkpoints_.cache().Trim();
      observers_.on_change();
    }
    if (!changed && !requests_.changed() && !deadlines.Due(dispatcher_.next_deadline()))
      return deadlines.next();
    dispatcher_.Run();
  }
}

absl::StatusOr<Ticket> Pool::Open(const std::string& model, bool needs_slot, std::string request_id,
                                  std::shared_ptr<JobCaller> caller, const Claim& claim) {
  if (shutting_down()) return Failure(Reason::kShuttingDown, "the daemon is shutting down");
  const ModelRegistry::Model* entry = models_.Find(model);
  if (entry == nullptr) return JustRemoved(model);
  RETURN_IF_ERROR(devices_.Availability(*entry));
  int slots = 0;
  for (const Replica& replica : devices_.ReplicasOf(model)) {
    if (replica.device->Availability(model).ok()) slots += entry->current.settings->slots;
  }
  const FairShare& share = requests_.ShareOf(model, needs_slot);
  const int queue = limits_.queue_size;
  if (!share.Admits(claim, needs_slot ? slots + queue : std::max(queue, kMinWithoutSlot))) {
    return WithRetryAfter(
        Failure(Reason::kQueueFull, "model ", Quoted(model), " already has ", share.open(),
                " requests, and its queue is full (queue_size is ", queue, ")"),
        absl::Seconds(1));
  }
  models_.OnUsed(model, host_.WallTime());
  return requests_.Add({std::move(request_id), model, needs_slot, std::move(caller),
                        entry->ReadyToChange() ? job_lifecycle::State::kDeferred
                                               : job_lifecycle::State::kAwaitingModel,
                        claim});
}

void Pool::Run(Ticket ticket, wire::Command command) {
  Job& job = requests_.Get(ticket);
  job.command = std::move(command);
  job.command.set_model(job.model);
  requests_.Apply(ticket, job_lifecycle::Event::kSubmitted);
}

void Pool::Reconfigure(const Settings& settings) {
  reloading_.reset();
  proven_ = settings;
  Apply(settings, {});
}

void Pool::Reload(const Settings& settings, const SourceFiles& files, Settled done) {
  if (!reloading_)
    reloading_ = std::make_unique<Reloading>(Rollout(models_, devices_, OnlyConfigured(Models())));
  reloading_->settings = settings;
  reloading_->done = std::move(done);
  reloading_->gathered.reset();
  reloading_->download_problem = absl::OkStatus();
  std::vector<std::string> awaited = reloading_->rollout.SourcesToAwait(settings, files);
  if (!awaited.empty()) {
    reloading_->gathered = files;
    Apply(proven_, reloading_->rollout.old_files());
  } else {
    Apply(settings, files);
  }
  models_.SetAwaited(std::move(awaited));
  reloading_->rollout.Watch();
}

bool Pool::AdvanceRollout() {
  if (!reloading_ || stopping()) return false;
  Rollout& rollout = reloading_->rollout;
  std::optional<absl::Status> outcome = rollout.Check();
  if (!reloading_->download_problem.ok()) {
    outcome = reloading_->download_problem;
  } else if (const std::optional<SourceFiles>& files = reloading_->gathered) {
    const auto has_come = [&](const std::string& source) { return files->at(source).has_value(); };
    if (!std::ranges::all_of(models_.Awaited(), has_come)) return false;
    Apply(reloading_->settings, *files);
    reloading_->gathered.reset();
    models_.SetAwaited({});
    rollout.Watch();
    return true;
  }
  if (!outcome) return false;
  changed_ = true;
  // If one model cannot go back, the others still do.
  if (!reloading_->done && !reloading_->gathered && !outcome->ok()) return true;
  const Settled done = std::exchange(reloading_->done, nullptr);
  if (done && !outcome->ok() && rollout.can_go_back()) {
    std::string remark;
    for (const std::string& name : rollout.GiveUpReplacedFiles()) {
      absl::StrAppend(&remark, "; model ", Quoted(name),
                      " keeps its new file until you put the old one back and reload");
    }
    Reload(proven_, rollout.old_files(), nullptr);
    devices_.RestoreContexts(rollout.old_contexts());
    done(Failure(Reason::kBadSettings, outcome->message(), "; the earlier settings are restored",
                 remark),
         proven_);
  } else {
    proven_ = std::exchange(reloading_, nullptr)->settings;
    if (done) done(*outcome, proven_);
  }
  return true;
}

void Pool::Apply(const Settings& settings, const SourceFiles& files) {
  limits_ = settings.limits;
  rules_ = settings.supervision;
  devices_.Reconfigure(settings.devices, limits_.model_turn);
  models_.Reconfigure(settings);
  for (const auto& [source, file] : files) models_.RenewFile(source, file);
  OnModelsChanged();
}

void Pool::SetModelFile(const std::string& source, const absl::StatusOr<ModelFile>& file) {
  if (reloading_ && reloading_->gathered && reloading_->gathered->contains(source)) {
    std::optional<ModelFile>& gathered = reloading_->gathered->at(source);
    if (file.ok() && !gathered) gathered = *file;
    if (!file.ok() && std::ranges::count(models_.Awaited(), source) > 0)
      reloading_->download_problem = Failure(Reason::kBadSettings, Printable(source), ": ",
                                             Printable(file.status().message()));
  }
  models_.SetFile(source, file);
  OnModelsChanged();
}

void Pool::RenewModelFile(const std::string& source, const ModelFile& file) {
  models_.RenewFile(source, file);
  OnModelsChanged();
}

void Pool::SetStored(std::vector<StoredFile> stored) {
  models_.SetStored(std::move(stored));
  OnModelsChanged();
  for (const auto& [name, model] : models_.all()) {
    if (model.retired && !model.current.file && !model.current.settings->configured)
      requests_.FailAll(name, JustRemoved(name));
  }
}

void Pool::OnFetchingOnly(const std::vector<std::string>& sources) {
  for (const auto& [name, model] : models_.all()) {
    if (model.retired && !model.current.file &&
        std::ranges::count(sources, model.current.settings->source_key()) == 0)
      requests_.FailAll(name, JustRemoved(name));
  }
}

absl::Status Pool::Pin(const std::string& name, bool pinned) {
  const ModelRegistry::Model* model = models_.Find(name);
  if (model == nullptr) return JustRemoved(name);
  if (absl::Status status = devices_.Availability(*model);
      pinned && Is(status, Reason::kModelTooLarge))
    return status;
  models_.SetPinned(name, pinned);
  OnModelsChanged();
  for (const Replica& replica : devices_.ReplicasOf(name)) {
    if (!pinned) replica.device->Unload(name);
  }
  return absl::OkStatus();
}

void Pool::KeepAlive(const std::string& name, absl::Duration time) {
  if (!models_.IsOnDemand(name)) return;
  for (const Replica& replica : devices_.ReplicasOf(name)) replica.device->KeepAlive(name, time);
}

void Pool::OnModelsChanged() {
  devices_.Assign(models_);
  changed_ = true;
}

// Replaces or removes each model whose earlier requests have all ended.
void Pool::AdvanceModelChanges() {
  std::vector<std::string> gone;
  bool replaced = false;
  for (const auto& [name, model] : models_.all()) {
    const RequestRegistry::Counts counts = requests_.CountsOf(name);
    if (model.retired && counts.total == 0) {
      gone.push_back(name);
    } else if (model.ReadyToChange() && (counts.current() == 0 || !model.description)) {
      // Without a description, the current version has not begun any of its requests.
      models_.CompleteChange(name);
      replaced = true;
    }
    if (!model.ReadyToChange()) requests_.ReleaseDeferred(name);
  }
  for (const std::string& name : gone) models_.Erase(name);
  if (replaced || !gone.empty()) OnModelsChanged();
}

void Pool::OnEvent(Supervisor& from, v1::Event event) {
  if (event.kind() == v1::EVENT_KIND_MODEL_READY)
    models_.SetDescription(event.model(), from.model(event.model()).description());
  if (event.request_id().empty()) changed_ = true;
  SetProtoTime(host_.WallTime(), *event.mutable_time());
  event.set_device(from.name());
  event.set_state(from.State());
  observers_.on_event(event);
}

void Pool::ShutDown(absl::Duration grace) {
  shutdown_deadline_ =
      std::min(host_.Now() + grace, shutdown_deadline_.value_or(absl::InfiniteFuture()));
  changed_ = true;
}

bool Pool::HasForegroundRequestsUpTo(Ticket last) const {
  return std::any_of(requests_.all().begin(), requests_.all().upper_bound(last),
                     [](const auto& entry) { return !entry.second.claim.background; });
}

bool Pool::HasWaitingForegroundRequestsUpTo(Ticket last, absl::Duration duration) const {
  using enum job_lifecycle::State;
  return std::any_of(requests_.all().begin(), requests_.all().upper_bound(last),
                     [&](const auto& entry) {
                       const Job& job = entry.second;
                       return !job.claim.background && job.state != kRunning &&
                              job.state != kPreparing && host_.Now() - job.waiting_since > duration;
                     });
}

void Pool::EndRequestsUpTo(Ticket last) {
  while (!requests_.all().empty() && requests_.all().begin()->first <= last) {
    requests_.Fail(
        requests_.all().begin()->first,
        Failure(Reason::kShuttingDown, "the daemon shut down before the request was done"));
  }
}

void Pool::AdvanceShutdown(Deadlines& deadlines) {
  if (!shutdown_deadline_) return;
  if (!requests_.all().empty() && deadlines.Due(*shutdown_deadline_))
    EndRequestsUpTo(last_ticket());
  if (!requests_.all().empty()) return;
  for (const auto& device : devices_.all()) device->Disable(/*now=*/true);
}

bool Pool::HasShutDown() const {
  return shutting_down() && requests_.all().empty() &&
         std::ranges::all_of(devices_.all(), [](const auto& device) {
           return device->State() == v1::WORKER_STATE_DISABLED ||
                  device->State() == v1::WORKER_STATE_STUCK;
         });
}

std::vector<ModelStatus> Pool::Models() const {
  std::vector<ModelStatus> list;
  const std::shared_ptr<const ModelDirectory> directory = models_.Directory();
  for (const ModelDirectory::Entry& entry : directory->served)
    list.push_back(StatusOfModel(entry.settings->name, models_, devices_, requests_, host_.Now()));
  for (ModelStatus& model : list) {
    if (reloading_) reloading_->rollout.Annotate(model);
  }
  return list;
}

v1::ListWorkersResponse Pool::Workers() const {
  v1::ListWorkersResponse list = StatusOfWorkers(models_, devices_, requests_);
  if (stopping()) list.set_healthy(false);
  return list;
}

}  // namespace drover
