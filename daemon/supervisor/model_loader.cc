#include "daemon/supervisor/model_loader.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "config/engines.h"
#include "daemon/supervisor/residency.h"
#include "daemon/supervisor/trial.h"
#include "lib/text/display.h"

namespace drover {

void ModelLoader::CheckFit(uint64_t memory_budget, uint64_t memory_limit) {
  models_.DropRemoved();
  std::vector<const PlacedModel*> fitted;
  for (const PlacedModel& model : models_.all()) {
    if (model.too_large().empty()) fitted.push_back(&model);
  }
  FindOversized(models_.all(), memory_budget, memory_limit);
  for (const PlacedModel* model : fitted) {
    if (!model->too_large().empty())
      emit_(v1::EVENT_KIND_MODEL_FAILED, model->too_large(), model->name());
  }
}

void ModelLoader::Advance(WorkerSession& session, const Limits& limits, Deadlines& deadlines) {
  if (models_.InTransition() == nullptr) LoadOrUnload(session, limits, deadlines);
  for (PlacedModel& model : models_.all()) {
    if (model.state() == PlacedModel::State::kReady &&
        deadlines.Due(model.times().last_run + rules_.probe_interval)) {
      model.OnRun(deadlines.now());
      session.SendProbe(model.name());
    }
  }
}

bool ModelLoader::MustReplaceWorker(bool over_limit, absl::Time now) {
  std::vector<PlacedModel*> stored;
  for (PlacedModel& model : models_.all()) {
    if (!model.settings().configured && model.state() != PlacedModel::State::kAbsent)
      stored.push_back(&model);
  }
  if (!over_limit || stored.empty() || now > shed_by_) {
    shed_by_ = absl::InfiniteFuture();
    return over_limit;
  }
  shed_by_ = std::min(shed_by_, now + rules_.drain_timeout);
  // Unloading the idle ones may be enough.
  if (!std::ranges::all_of(stored, &PlacedModel::wanted))
    std::erase_if(stored, std::mem_fn(&PlacedModel::wanted));
  for (PlacedModel* model : stored) {
    if (model_lifecycle::IsLeaving(model->state())) continue;
    const std::string why = "the worker went over its memory_limit with this model loaded";
    emit_(v1::EVENT_KIND_MEMORY_LIMIT, why + ", so it is unloaded", model->name());
    model->Evict();
    // One that is wanted would come straight back.
    if (model->wanted())
      model->SetFailures({.error = why, .retry_at = now + rules_.quarantine_retry});
  }
  return false;
}

void ModelLoader::LoadOrUnload(WorkerSession& session, const Limits& limits, Deadlines& deadlines) {
  EvictIdle(models_.all(), deadlines);
  PlacedModel* next = models_.NextToLoad(/*busy=*/!session.calls().open().empty(), deadlines);
  if (next != nullptr) {
    const absl::Status valid = CheckContext(next->settings(), next->footprint());
    if (!valid.ok()) {
      const std::string error(valid.message());
      models_.OnLoadFailed(*next, error, host_.Now(), host_.Random());
      return emit_(v1::EVENT_KIND_MODEL_FAILED, error, next->name());
    }
  }
  const bool fits = next != nullptr && MakeRoom(models_.all(), *next, limits.memory_budget,
                                                limits.model_turn, deadlines);
  for (PlacedModel& model : models_.all()) {
    if (model.state() != PlacedModel::State::kDraining || session.calls().Uses(model.name()))
      continue;
    model.OnUnloadSent();
    wire::Command command;
    command.set_model(model.name());
    command.mutable_unload();
    return session.SendLoadOrUnload(command, limits.stop_grace);
  }
  if (!fits) return;
  next->OnLoadSent(deadlines.now());
  wire::Command command = LoadCommand(*next, limits.memory_budget);
  session.SendLoadOrUnload(command, absl::Milliseconds(next->settings().profile.start_timeout()));
}

wire::Command ModelLoader::LoadCommand(const PlacedModel& model, uint64_t memory_budget) const {
  const ModelSettings& settings = model.settings();
  wire::Command command;
  command.set_model(settings.name);
  wire::Load& load = *command.mutable_load();
  const ModelFile file = model.assignment().file.value_or(ModelFile());
  load.set_path(file.path);
  load.set_mmproj(settings.mmproj);
  load.set_image_size(settings.image_size);
  load.set_digest_folder(file.digest_folder);
  load.set_slots(settings.slots);
  load.set_context(model.ContextToLoad());
  load.set_quantized_cache(QuantizesCache(settings));
  load.set_draft(settings.draft);
  load.set_spare_bytes(SpareBytes(models_.all(), model, memory_budget));
  load.set_checkpoint_bytes(settings.parked_memory.value_or(SharedCheckpointBytes(memory_budget)));
  load.set_pooling(settings.pooling);
  load.set_decide_only(settings.decide_only);
  if (TraitsOf(settings.engine).runs_profiles) *load.mutable_profile() = settings.profile;
  return command;
}

absl::StatusOr<bool> ModelLoader::OnReport(WorkerSession& session,
                                           const WorkerSession::Received& call,
                                           const wire::Report& report) {
  PlacedModel& model = models_.Get(call.model);
  if (call.command == wire::Command::kLoad) {
    OnLoadReport(session, model, report);
  } else if (call.command == wire::Command::kUnload) {
    model.OnUnloaded(host_.Now());
    emit_(v1::EVENT_KIND_MODEL_UNLOADED, "unloaded", model.name());
  } else if (&model == models_.InTransition()) {
    return OnTestReport(session, model, report);
  }
  return false;
}

// For a model that has just been loaded: a report of its probe, or of the trial after that.
absl::StatusOr<bool> ModelLoader::OnTestReport(WorkerSession& session, PlacedModel& model,
                                               const wire::Report& report) {
  // A clean refusal shows that the device works.
  if (report.has_error() && report.fault() == wire::FAULT_UNSPECIFIED)
    return absl::InternalError("failed a built-in request: " + Printable(report.error()));
  if (report.has_probed()) exact_ = report.exact();
  session.ExtendLoadDeadline();
  if (!report.last()) return false;
  if (model.needs_trial() && model.state() == PlacedModel::State::kProbing) {
    if (auto command = NextTrialCommand(model.settings(), *model.description(), report)) {
      session.Send(0, *command, model.description());
      return false;
    }
  }
  if (!model.OnProbed(exact_ ? session.info().Arithmetic() : "", host_.Now())) return false;
  emit_(v1::EVENT_KIND_MODEL_READY,
        absl::StrCat("ready, with ", model.settings().slots, " slots of ",
                     model.description()->context(), " tokens"),
        model.name());
  return true;
}

void ModelLoader::OnLoadReport(WorkerSession& session, PlacedModel& model,
                               const wire::Report& report) {
  // If the model was evicted during the load, the result says nothing about its current settings.
  const bool current = model.state() == PlacedModel::State::kLoading;
  if (report.has_loaded()) {
    model.OnLoaded(std::make_shared<wire::ModelDescription>(report.loaded()));
    if (current) session.SendProbe(model.name());
    return;
  }
  const std::string error =
      report.error().empty() ? "the worker gave no reason" : Printable(report.error());
  model.OnLoadFailed();
  if (current) models_.OnLoadFailed(model, error, host_.Now(), host_.Random());
  emit_(v1::EVENT_KIND_MODEL_FAILED, error, model.name());
}

}  // namespace drover
