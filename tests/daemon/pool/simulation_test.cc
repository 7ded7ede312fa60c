// Random schedules of requests, cancellations, faults, reloads and admin commands, over one or two
// models. Checks that every request gets its own complete reply, or a justified error.
#include <algorithm>
#include <span>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/errors/failure.h"
#include "tests/daemon/pool/world.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

constexpr int kShards = 4;
#ifdef DROVER_SANITIZED
constexpr int kSchedules = 400;
#else
constexpr int kSchedules = 10'000;
#endif

class Schedule {
 public:
  explicit Schedule(int seed)
      : random_(seed), settings_(DrawSettings()), world_(settings_, seed + 1) {}

  // Returns the violations that were found.
  std::vector<std::string> Run() {
    const int requests = 2 + Below(7);
    for (int i = 0; i < requests; ++i) PlanRequest(i);
    faults_ = Below(4) == 0 ? 0 : Below(7);
    for (int i = 0; i < faults_; ++i) {
      // Mostly crashes: the other faults take seconds to notice, and end the busy part of a run.
      const auto fault = static_cast<Fault>(Below(2) == 0 ? 0 : Below(7));
      world_.After(Soon(), [this, fault, device = AnyDevice()] { world_.Inject(device, fault); });
    }
    if (Below(5) == 0) PlanOrder();
    for (int reloads = Below(3) == 0 ? 1 + Below(2) : 0; reloads > 0; --reloads) PlanReload();

    world_.RunFor(absl::Seconds(2));
    Check(world_.RunUntil([&] {
      return std::ranges::all_of(requests_, [](const auto& r) { return r->ends > 0; });
    }),
          "a request never ended");
    // Long enough for a worker that SIGKILL does not end at once.
    world_.RunFor(absl::Seconds(40));
    CheckWorkersHaveTheLatestSettings();
    world_.pool().ShutDown(absl::ZeroDuration());
    Check(world_.RunUntil([&] { return world_.pool().HasShutDown(); }),
          "the pool did not shut down");
    for (const auto& request : requests_) CheckOutcome(*request);
    // These reset the backoff, and with a second model a crash may be blamed on its load.
    if (!ordered_ && !reloaded_ && settings_.models.size() == 1) {
      for (const DeviceSettings& device : settings_.devices) CheckBackoff(device.name);
    }
    return world_.violations;
  }

  const std::vector<std::shared_ptr<SimRequest>>& requests() const { return requests_; }

 private:
  int Below(int limit) { return static_cast<int>(random_() % limit); }
  absl::Duration Soon() { return absl::Milliseconds(Below(1200)); }
  std::string AnyDevice() {
    return absl::StrCat("d", Below(static_cast<int>(settings_.devices.size())));
  }
  void Check(bool holds, std::string_view what) {
    if (!holds) world_.violations.emplace_back(what);
  }

  Settings DrawSettings() {
    Settings settings = World::SettingsFor(1 + Below(2));
    settings.models[0].slots = 1 + Below(4);
    settings.supervision.backoff_initial = absl::Milliseconds(50);
    settings.supervision.backoff_max = absl::Seconds(1);
    settings.supervision.quarantine_crashes = Below(3) == 0 ? 4 : 0;
    if (Below(3) == 0) {
      ModelSettings& second = settings.models.emplace_back(settings.models[0]);
      second.name = "second";
      second.on_demand = Below(2) == 0;
    }
    for (ModelSettings& model : settings.models) {
      if (Below(4) == 0) model.source = "no-resume";
    }
    return settings;
  }

  void PlanRequest(int index) {
    SimRequest request;
    request.prompt.assign(1 + Below(9), index);
    request.length = 3 + Below(6);
    request.poison = Below(12) == 0;
    request.streamed = Below(2) == 0;
    if (Below(2) == 0)
      request.claim = {std::string(Below(3), 'k'), static_cast<uint64_t>(Below(2)), Below(3)};
    request.model = settings_.models[Below(static_cast<int>(settings_.models.size()))].name;
    world_.After(Soon() / 2, [this, request, cancel = Below(4) == 0 ? Soon() / 2 : absl::Hours(9)] {
      world_.After(cancel,
                   [sent = requests_.emplace_back(world_.Send(request))] { sent->Cancel(); });
    });
  }

  void PlanOrder() {
    ordered_ = true;
    Supervisor* device = Must(world_.pool().FindDevice(AnyDevice()));
    const absl::Duration start = Soon();
    const absl::Duration end = Soon();
    const int order = Below(4);
    world_.After(start, [device, order] {
      order < 2 ? device->Restart(order == 0) : device->Disable(order == 2);
    });
    world_.After(end, [device] { device->Enable(); });
    if (order >= 2)
      drain_ = {device->name(), world_.Now() + start,
                end < start ? absl::InfiniteFuture() : world_.Now() + end};
  }

  // It replaces a worker, loads a model again, or takes the second model away.
  void PlanReload() {
    reloaded_ = true;
    world_.After(Soon(), [this] {
      ModelSettings& model = latest_.models[Below(static_cast<int>(latest_.models.size()))];
      const int change = Below(4);
      if (change == 0) ++latest_.devices[Below(static_cast<int>(latest_.devices.size()))].threads;
      if (change == 1) model.slots = 1 + Below(4);
      if (change == 2 && model.source != "no-resume") {
        world_.After(Soon() / 4, [this, source = model.source += "'"] {
          world_.pool().SetModelFile(source, ModelFile{source});
        });
      }
      if (change == 3) latest_.models.resize(1);
      world_.pool().Reconfigure(latest_);
    });
  }

  void CheckWorkersHaveTheLatestSettings() {
    for (const SimRun& run : world_.runs) {
      const auto device = std::ranges::find(latest_.devices, run.device, &DeviceSettings::name);
      Check(run.killed != absl::InfiniteFuture() || run.faulted || run.threads == device->threads,
            "a worker kept its old settings");
    }
  }

  // Whether the device was drained, stuck or quarantined when the request ended.
  bool WasOut(const std::string& device, const SimRequest& request) const {
    if (drain_.device == device && drain_.from <= request.ended_at &&
        request.ended_at <= drain_.until)
      return true;
    const int limit = settings_.supervision.quarantine_crashes;
    const bool died_in_trial = std::ranges::any_of(world_.events, [&](const v1::Event& event) {
      return event.device() == device && absl::StrContains(event.message(), "built-in request");
    });
    const bool crashed_enough =
        limit > 0 && (died_in_trial || std::ranges::count_if(world_.runs, [&](const SimRun& run) {
                                         return run.device == device && run.faulted &&
                                                run.killed <= request.ended_at;
                                       }) >= limit);
    // A quarantine lasts until a model is ready again. It begins when the worker is killed, but
    // shows only once that is gone, and not at all if an operator ends it before then.
    bool quarantined = false;
    v1::WorkerState state = v1::WORKER_STATE_UNSPECIFIED;
    for (size_t i = 0; i < world_.events.size(); ++i) {
      const v1::Event& event = world_.events[i];
      if (event.device() != device) continue;
      if (i >= request.events_at_end) {
        if (state != v1::WORKER_STATE_STOPPING) break;
        if (event.state() == v1::WORKER_STATE_STOPPING || event.state() == v1::WORKER_STATE_STUCK)
          continue;
        return crashed_enough &&
               (event.state() == v1::WORKER_STATE_QUARANTINED || ordered_ || reloaded_);
      }
      state = event.state();
      quarantined = state == v1::WORKER_STATE_QUARANTINED ||
                    (quarantined && event.kind() != v1::EVENT_KIND_MODEL_READY);
    }
    return state == v1::WORKER_STATE_STUCK || (quarantined && crashed_enough);
  }

  // The number of worker processes that died while running only this request.
  int64_t DeathsAlone(const SimRequest& request) const {
    return std::ranges::count_if(world_.runs, [&](const SimRun& run) {
      return run.faulted && run.running_at_kill.size() == 1 &&
             run.running_at_kill.contains(request.prompt[0]);
    });
  }

  void CheckOutcome(const SimRequest& request) {
    Check(request.ends == 1, "a request ended more than once");
    const std::vector<int32_t> expected = request.Expected();
    Check(std::ranges::mismatch(request.reply, expected).in1 == request.reply.end(),
          "a reply has a wrong token");
    if (request.status.ok())
      return Check(request.reply == expected && !request.poison, "a reply is not whole");
    if (Is(request.status, Reason::kCancelled)) return;
    if (Is(request.status, Reason::kPoisonRequest)) {
      Check(DeathsAlone(request) >= settings_.supervision.poison_crashes,
            "a request was failed as poison without running alone");
      return Check(request.poison || faults_ >= settings_.supervision.poison_crashes,
                   "poison failed its batch mate");
    }
    Check(HasExcuse(request), request.status.message());
  }

  bool HasExcuse(const SimRequest& request) const {
    const ModelSettings& model =
        *std::ranges::find(settings_.models, request.model, &ModelSettings::name);
    if (Is(request.status, Reason::kModelNotFound))
      return request.ticket == 0 &&
             std::ranges::count(latest_.models, model.name, &ModelSettings::name) == 0;
    if (Is(request.status, Reason::kResumeImpossible)) {
      return model.source == "no-resume" && request.streamed &&
             std::ranges::any_of(world_.runs, [&](const SimRun& run) {
               return run.killed == request.ended_at &&
                      run.running_at_kill.contains(request.prompt[0]);
             });
    }
    const auto was_out = [&](const std::string& device) { return WasOut(device, request); };
    if (Is(request.status, Reason::kNoWorker) ? std::ranges::none_of(model.devices, was_out)
                                              : !Is(request.status, Reason::kModelUnavailable))
      return false;
    return std::ranges::all_of(model.devices, [&](const std::string& device) {
      // Two faults in a row while a model loads are blamed on the model.
      bool blamed = false;
      for (const v1::Event& event : std::span(world_.events).first(request.events_at_end)) {
        if (event.device() != device || event.model() != model.name) continue;
        if (event.kind() == v1::EVENT_KIND_MODEL_FAILED) blamed = faults_ > 0;
        if (event.kind() == v1::EVENT_KIND_MODEL_READY) blamed = false;
      }
      return blamed || was_out(device);
    });
  }

  // Counts only the crashes that no request can be blamed for, so the real wait is never shorter.
  void CheckBackoff(const std::string& device) {
    const Supervision& rules = settings_.supervision;
    absl::Duration wait;
    absl::Time earliest = absl::InfinitePast();
    bool first = true;
    for (const SimRun& run : world_.runs) {
      if (run.device != device) continue;
      Check(run.started >= earliest, "backoff was undercut");
      const bool blameless = std::ranges::none_of(requests_, [&](const auto& request) {
        return run.running_at_kill.contains(request->prompt[0]) &&
               (run.running_at_kill.size() == 1 ||
                (!request->status.ok() && DeathsAlone(*request) > 0));
      });
      if (run.killed - run.started >= rules.healthy_after) return;
      if (!run.faulted || !blameless) continue;
      if (!std::exchange(first, false))
        wait = std::clamp(wait * 2, rules.backoff_initial, rules.backoff_max);
      earliest = run.killed + wait;
    }
  }

  std::minstd_rand random_;
  const Settings settings_;  // Those at the start.
  Settings latest_ = settings_;
  World world_;
  std::vector<std::shared_ptr<SimRequest>> requests_;
  int faults_ = 0;
  bool ordered_ = false;
  bool reloaded_ = false;
  struct {
    std::string device;
    absl::Time from;
    absl::Time until;
  } drain_;
};

class Simulation : public testing::TestWithParam<int> {};

TEST_P(Simulation, EachRequestEndsOnceWithItsOwnText) {
  int resumed = 0;
  int failed_as_poison = 0;
  int cut_off = 0;
  int preempted = 0;
  for (int seed = GetParam(); seed < kSchedules; seed += kShards) {
    Schedule schedule(seed * 7919 + 1);
    ASSERT_THAT(schedule.Run(), testing::IsEmpty()) << "seed " << seed;
    for (const auto& request : schedule.requests()) {
      resumed += request->status.ok() && request->resumes > 0 ? 1 : 0;
      failed_as_poison += Is(request->status, Reason::kPoisonRequest) ? 1 : 0;
      cut_off += Is(request->status, Reason::kResumeImpossible) ? 1 : 0;
      preempted += request->status.ok() && request->preemptions > 0 ? 1 : 0;
    }
  }
  // The schedules must really reach the hard cases.
  EXPECT_GT(resumed, kSchedules / kShards / 2);
  EXPECT_GT(failed_as_poison, kSchedules / kShards / 10);
  EXPECT_GT(cut_off, kSchedules / kShards / 50);
  EXPECT_GT(preempted, kSchedules / kShards / 10);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Simulation, testing::Range(0, kShards));

}  // namespace
}  // namespace drover::test
