#include "daemon/supervisor/backoff.h"
#include "daemon/supervisor/calls.h"
#include "daemon/supervisor/lifecycle.h"
#include "daemon/supervisor/model_lifecycle.h"
#include "daemon/supervisor/watchdog.h"
#include "tests/support/expect.h"

namespace drover::test {
namespace {

using absl::Milliseconds;
using absl::Seconds;
using testing::HasSubstr;

absl::Time At(int seconds) { return absl::UnixEpoch() + Seconds(seconds); }

TEST(Backoff, StartsAtOnceThenDoublesUpToTheCap) {
  std::vector<int64_t> delays;
  for (int failures : {1, 2, 3, 4, 5, 1000}) {
    delays.push_back(
        absl::ToInt64Milliseconds(BackoffDelay(failures, Milliseconds(200), Seconds(1), 0)));
  }
  EXPECT_THAT(delays, testing::ElementsAre(0, 200, 400, 800, 1000, 1000));
  EXPECT_EQ(BackoffDelay(3, Milliseconds(200), Seconds(1), 1), Milliseconds(500));
}

TEST(RestartPolicy, AHealthySpellOrAPardonTakesBackTheDelay) {
  RestartPolicy policy{Supervision()};
  policy.OnCrash(1, At(0), 0);
  EXPECT_EQ(policy.OnCrash(2, At(1), 0).delay, Milliseconds(250));
  policy.ReassignBlame(2);
  EXPECT_EQ(policy.OnCrash(3, At(2), 0).delay, Milliseconds(250));
  policy.OnStable();
  EXPECT_EQ(policy.OnCrash(4, At(99), 0).delay, absl::ZeroDuration());
}

TEST(RestartPolicy, QuarantinesForCrashesInTheWindowAndAgainUntilAHealthySpell) {
  RestartPolicy policy({.quarantine_crashes = 3, .quarantine_window = Seconds(10)});
  EXPECT_FALSE(policy.OnCrash(1, At(0), 0).quarantine);
  EXPECT_FALSE(policy.OnCrash(2, At(9), 0).quarantine);
  EXPECT_FALSE(policy.OnCrash(3, At(11), 0).quarantine);
  EXPECT_EQ(policy.OnCrash(4, At(12), 0).delay, Supervision().quarantine_retry);
  EXPECT_TRUE(policy.OnCrash(5, At(500), 0).quarantine);
  policy.OnStable();
  EXPECT_FALSE(policy.OnCrash(6, At(900), 0).quarantine);
}

TEST(Lifecycle, StartsAProcessOnlyAfterTheLastIsGone) {
  using lifecycle::State;
  for (int from = 0; from <= static_cast<int>(State::kDisabled); ++from) {
    for (int event = 0; event <= static_cast<int>(lifecycle::Event::kEnable); ++event) {
      for (const bool enabled : {false, true}) {
        const auto state = static_cast<State>(from);
        const auto next = lifecycle::Next(state, static_cast<lifecycle::Event>(event), enabled);
        const auto has_process = [](State s) {
          return s != State::kWaiting && s != State::kDisabled;
        };
        const bool starts = next.action == lifecycle::Action::kStartWorker ||
                            next.action == lifecycle::Action::kStartReset;
        EXPECT_EQ(starts, !has_process(state) && has_process(next.state));
        EXPECT_TRUE(enabled || !starts);
        EXPECT_TRUE(!has_process(state) || has_process(next.state) ||
                    event == static_cast<int>(lifecycle::Event::kGone));
      }
    }
  }
}

TEST(ModelLifecycle, AnEvictedModelIsNeverReadyAgainUntilItHasBeenUnloaded) {
  using model_lifecycle::Event;
  using model_lifecycle::State;
  for (int from = static_cast<int>(State::kLoading); from <= static_cast<int>(State::kUnloading);
       ++from) {
    const State evicted = Next(static_cast<State>(from), Event::kEvict);
    EXPECT_TRUE(IsLeaving(evicted)) << from;
    EXPECT_NE(evicted, State::kReady);
    for (int event = 0; event <= static_cast<int>(Event::kWorkerGone); ++event) {
      const State next = Next(evicted, static_cast<Event>(event));
      EXPECT_TRUE(IsLeaving(next) || next == State::kAbsent) << from << " " << event;
    }
  }
}

TEST(CallLedger, TellsLateFramesFromForeignOnes) {
  const auto progress = [](uint64_t id, uint32_t sequence) {
    wire::Report report;
    report.set_id(id);
    report.set_sequence(sequence);
    report.mutable_progress();
    return report;
  };
  CallLedger ledger;
  const uint64_t id = ledger.Open({7, "m", wire::Command::kGenerate});
  EXPECT_EQ(Must(ledger.Check(progress(id, 0)))->ticket, 7);
  EXPECT_THAT(ErrorOf(ledger.Check(progress(id, 0))), HasSubstr("where 1 was due"));
  EXPECT_THAT(ErrorOf(ledger.Check(progress(id + 1, 0))), HasSubstr("never given"));
  EXPECT_THAT(ErrorOf(ledger.Check(progress(ledger.Open({8, "m", wire::Command::kTokenize}), 0))),
              HasSubstr("wrong kind"));
  ledger.Close(id);
  EXPECT_EQ(Must(ledger.Check(progress(id, 5))), nullptr);
  ledger.Reset();
  EXPECT_THAT(ErrorOf(ledger.Check(progress(id, 5))), HasSubstr("never given"));
}

// Beats once a second, and returns the first complaint with its time.
std::string FirstComplaint(const Watchdog::Work& work,
                           const std::function<void(int, wire::Heartbeat&)>& fill,
                           int beats = 1000) {
  const Supervision rules;
  Watchdog watchdog(rules, At(0));
  for (int second = 0; second < 1000; ++second) {
    wire::Report report;
    fill(second, *report.mutable_heartbeat());
    if (second < beats) watchdog.OnReport(report, At(second));
    Deadlines deadlines(At(second));
    if (const auto complaint = watchdog.Check(work, deadlines))
      return absl::StrCat(second, ": ", *complaint);
  }
  return "none";
}

TEST(Watchdog, TellsFrozenHungAndSlowApart) {
  const auto still = [](int, wire::Heartbeat&) {};
  EXPECT_EQ(FirstComplaint({}, still), "none");
  EXPECT_EQ(FirstComplaint({}, still, 3), "7: sent no heartbeat for 5s");
  EXPECT_EQ(FirstComplaint({.generating = true}, still), "60: made no progress for 1m");
  EXPECT_EQ(
      FirstComplaint({.generating = true},
                     [](int s, wire::Heartbeat& h) { h.mutable_stepping()->set_done(s / 59); }),
      "none");
  EXPECT_EQ(FirstComplaint({.loading = true, .first_step = true, .generating = true}, still),
            "300: was still loading after 5m");
}

TEST(Watchdog, SeesAHangThatNoRequestWaitsForOrThatStepsWouldHide) {
  EXPECT_EQ(
      FirstComplaint({}, [](int, wire::Heartbeat& h) { h.mutable_stepping()->set_busy(true); }),
      "60: made no progress for 1m");
  EXPECT_EQ(
      FirstComplaint({}, [](int, wire::Heartbeat& h) { h.mutable_tokenizing()->set_busy(true); }),
      "60: made no progress for 1m");
  EXPECT_EQ(FirstComplaint({.tokenizing = true},
                           [](int s, wire::Heartbeat& h) { h.mutable_stepping()->set_done(s); }),
            "60: made no progress for 1m");
}

TEST(AwakeClock, DoesNotCountAPause) {
  AwakeClock clock{Supervision()};
  clock.Pass(Seconds(1));
  clock.Pass(absl::Hours(8));
  EXPECT_EQ(clock.now(), At(0) + Milliseconds(2500));
}

}  // namespace
}  // namespace drover::test
