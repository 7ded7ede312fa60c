// Random schedules of requests, cancels, faults and operators' orders, checked against the promise.
#include <algorithm>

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

  // What went wrong.
  std::vector<std::string> Run() {
    const int requests = 2 + Below(7);
    for (int i = 0; i < requests; ++i) PlanRequest(i);
    faults_ = Below(4) == 0 ? 0 : Below(7);
    for (int i = 0; i < faults_; ++i) {
      // Mostly crashes: the other faults take seconds to notice, and end the busy part of a run.
      const auto fault = static_cast<Fault>(Below(2) == 0 ? 0 : Below(6));
      world_.After(Soon(), [this, fault, device = AnyDevice()] { world_.Inject(device, fault); });
    }
    if (Below(5) == 0) PlanOrder();

    world_.RunFor(absl::Seconds(2));
    Check(world_.RunUntil([&] {
      return std::ranges::all_of(requests_, [](const auto& r) { return r->ends > 0; });
    }),
          "a request never ended");
    world_.pool().ShutDown(absl::ZeroDuration());
    Check(world_.RunUntil([&] { return world_.pool().HasShutDown(); }),
          "the pool did not shut down");
    for (const auto& request : requests_) CheckOutcome(*request);
    if (!ordered_) {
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
    return settings;
  }

  void PlanRequest(int index) {
    SimRequest request;
    request.prompt.assign(1 + Below(9), index);
    request.length = 3 + Below(6);
    request.poison = Below(12) == 0;
    world_.After(Soon() / 2, [this, request, cancel = Below(4) == 0 ? Soon() / 2 : absl::Hours(9)] {
      world_.After(cancel,
                   [sent = requests_.emplace_back(world_.Send(request))] { sent->Cancel(); });
    });
  }

  void PlanOrder() {
    ordered_ = true;
    Supervisor* device = Must(world_.pool().FindDevice(AnyDevice()));
    world_.After(Soon(), [device, order = Below(4)] {
      order < 2 ? device->Restart(order == 0) : device->Disable(order == 2);
    });
    world_.After(Soon(), [device] { device->Enable(); });
  }

  // The processes that died with the request as their only one.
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
            "a request was convicted without running alone");
      return Check(request.poison || faults_ >= settings_.supervision.poison_crashes,
                   "poison failed its batch mate");
    }
    // Only a device that is drained, quarantined or stuck may turn a request away.
    const bool device_was_out = std::ranges::any_of(world_.events, [](const v1::Event& event) {
      return event.state() == v1::WORKER_STATE_QUARANTINED ||
             event.state() == v1::WORKER_STATE_STUCK;
    });
    Check(Is(request.status, Reason::kNoWorker) &&
              (device_was_out || ordered_ || settings_.supervision.quarantine_crashes > 0),
          request.status.message());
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
  Settings settings_;
  World world_;
  std::vector<std::shared_ptr<SimRequest>> requests_;
  int faults_ = 0;
  bool ordered_ = false;
};

class Simulation : public testing::TestWithParam<int> {};

TEST_P(Simulation, EachRequestEndsOnceWithItsOwnText) {
  int resumed = 0;
  int convicted = 0;
  for (int seed = GetParam(); seed < kSchedules; seed += kShards) {
    Schedule schedule(seed * 7919 + 1);
    ASSERT_THAT(schedule.Run(), testing::IsEmpty()) << "seed " << seed;
    for (const auto& request : schedule.requests()) {
      resumed += request->status.ok() && request->resumes > 0 ? 1 : 0;
      convicted += Is(request->status, Reason::kPoisonRequest) ? 1 : 0;
    }
  }
  // The schedules must really reach the hard cases.
  EXPECT_GT(resumed, kSchedules / kShards / 2);
  EXPECT_GT(convicted, kSchedules / kShards / 10);
}

INSTANTIATE_TEST_SUITE_P(Seeded, Simulation, testing::Range(0, kShards));

}  // namespace
}  // namespace drover::test
