#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/proto_utils.h>

#include "absl/time/clock.h"
#include "grpc/health/v1/health.pb.h"
#include "lib/process/cpus.h"
#include "lib/process/proc.h"
#include "tests/e2e/fixtures.h"

namespace drover::test {
namespace {

using Supervising = Served;

std::string HealthOf(const Daemon& daemon, const std::string& service) {
  namespace health = grpc::health::v1;
  grpc::TemplatedGenericStub<health::HealthCheckRequest, health::HealthCheckResponse> stub(
      grpc::CreateChannel(daemon.address(), grpc::InsecureChannelCredentials()));
  health::HealthCheckRequest request;
  request.set_service(service);
  health::HealthCheckResponse response;
  grpc::ClientContext context;
  std::promise<bool> ok;
  stub.UnaryCall(&context, "/grpc.health.v1.Health/Check", {}, &request, &response,
                 [&](const grpc::Status& status) { ok.set_value(status.ok()); });
  return ok.get_future().get() ? health::HealthCheckResponse::ServingStatus_Name(response.status())
                               : "error";
}

template <typename Request>
Request ForDevice(const std::string& name) {
  Request request;
  request.set_device(name);
  return request;
}

TEST_F(Supervising, AWorkerRunsOnItsCpusAndIsTheOomKillersFirstChoice) {
  const int cpu = AllowedCpus().back();
  Serve(Babbler(), absl::StrCat("[[device]]\nname = 'half'\ncpus = '", cpu, "'\n"));
  const v1::Worker worker = daemon().Worker();
  EXPECT_THAT(worker.description(), testing::EndsWith(", 1 thread"));
  EXPECT_GT(worker.memory_bytes(), 0);
  EXPECT_THAT(ReadSmallFile(absl::StrCat("/proc/", worker.pid(), "/status")),
              HasSubstr(absl::StrCat("Cpus_allowed_list:\t", cpu, "\n")));
  EXPECT_EQ(ReadSmallFile(absl::StrCat("/proc/", worker.pid(), "/oom_score_adj")), "1000\n");
  EXPECT_THAT(ReadSmallFile(absl::StrCat("/proc/", daemon().program().pid(), "/maps")),
              testing::Not(HasSubstr("libllama")));
}

TEST_F(Supervising, LlamaDirChoosesTheLibrariesAndAWrongOneIsNotIgnored) {
  std::filesystem::create_directories(dir / "build");
  std::filesystem::create_directories(dir / "empty");
  for (const auto& entry : std::filesystem::directory_iterator(LLAMA_LIB_DIR)) {
    std::filesystem::create_symlink(entry.path(),
                                    dir / ("build/" + entry.path().filename().string()));
  }
  std::filesystem::remove(dir / "build/libllama.so.0");
  std::filesystem::copy(LLAMA_LIB_DIR "/libllama.so.0", dir / "build/libllama.so.0");
  Launch(DeviceConfig("own", "llama_dir = 'build'") + DeviceConfig("wrong", "llama_dir = 'empty'") +
         DeviceConfig("absent", "backend = 'Abacus0'") +
         ModelConfig(Babbler().Write(dir / "m.gguf")));
  const v1::Worker own = daemon().WaitForState(v1::WORKER_STATE_READY);
  EXPECT_THAT(ReadSmallFile(absl::StrCat("/proc/", own.pid(), "/maps")),
              HasSubstr(dir / "build/libllama.so.0"));
  EXPECT_THAT(daemon().WaitForState(v1::WORKER_STATE_BACKOFF, 1).last_exit(),
              HasSubstr("has no libggml.so.0"));
  EXPECT_THAT(daemon().WaitForState(v1::WORKER_STATE_BACKOFF, 2).last_exit(),
              HasSubstr("no device named Abacus0; it has: "));
  EXPECT_EQ(Stream(client(), Ask("hi")).finish.device(), "own");
}

TEST_F(Supervising, ANewWorkerStartsOnlyWhenTheOldOnesChildrenAreGone) {
  ServeFaulty();
  EXPECT_EQ(Stream(client(), Ask("ORPHAN CRASH")).finish.resumes(), 1);
  EXPECT_NE(kill(std::stoi(ReadFile(dir / "orphan")), 0), 0);
}

TEST_F(Supervising, NoWorkerOutlivesTheDaemonEvenIfItIsFrozen) {
  Serve(Babbler());
  const int worker = daemon().Worker().pid();
  kill(worker, SIGSTOP);
  kill(daemon().program().pid(), SIGKILL);
  EXPECT_EQ(daemon().program().Wait().signal, SIGKILL);
  WaitUntil("the worker is gone", [&] { return !IsAlive(worker); });
}

TEST_F(Supervising, APauseOfTheWholeServiceKillsNoWorker) {
  Serve(Babbler(), "[supervision]\nheartbeat_timeout = '2s'");
  const int worker = daemon().Worker().pid();
  for (const int pid : {daemon().program().pid(), worker}) kill(pid, SIGSTOP);
  absl::SleepFor(absl::Seconds(3));  // The pause itself.
  kill(daemon().program().pid(), SIGCONT);
  EXPECT_EQ(daemon().Worker().pid(), worker);
  kill(worker, SIGCONT);
  Must(Stream(client(), Ask("hi")).status);
  EXPECT_EQ(daemon().Worker().restarts(), 0);
}

TEST_F(Supervising, ABrokenDeviceIsQuarantinedAndItsResetCommandBringsItBack) {
  dir.Write("broken", "");
  Launch(
      FaultyProgram() + "[supervision]\nquarantine_crashes = 2\nquarantine_retry = '300ms'\n" +
      DeviceConfig(
          "npu",
          R"(reset_command = ['sh', '-c', 'cd $FAULT_DIR; test -e mend-$DROVER_DEVICE && rm broken'])") +
      ModelConfig(Babbler().Write(dir / "m.gguf")));
  EXPECT_THAT(daemon().WaitForState(v1::WORKER_STATE_QUARANTINED).last_exit(),
              HasSubstr("exit code 1: the card does not answer"));
  const absl::Status refused = Stream(client(), Ask("hi")).status;
  EXPECT_EQ(ReasonName(refused), "NO_WORKER");
  EXPECT_TRUE(DetailsOf(refused).retry_after.has_value());
  EXPECT_EQ(HealthOf(daemon(), "m"), "NOT_SERVING");
  dir.Write("mend-npu", "");
  daemon().WaitUntilHealthy();
  EXPECT_EQ(HealthOf(daemon(), ""), "SERVING");
}

TEST_F(Supervising, ModelsThatCannotLoadDoNotTakeTheOthersWithThem) {
  Launch(FaultyProgram() + "[supervision]\nload_timeout = '2s'\n" + DeviceConfig() +
         ModelConfig(dir.Write("crashes-on-load.gguf", "")) +
         ModelConfig(dir.Write("hangs-on-load.gguf", "")) +
         ModelConfig(dir.Write("junk.gguf", "junk")) + ModelConfig(dir / "absent.gguf") +
         ModelConfig(Says({"fine"}).Write(dir / "m.gguf")));
  v1::StreamChatRequest request = Ask("hi");
  for (const char* bad : {"crashes-on-load", "hangs-on-load", "junk", "absent"}) {
    request.set_model(bad);
    EXPECT_EQ(ReasonName(Stream(client(), request).status), "MODEL_UNAVAILABLE") << bad;
    EXPECT_EQ(HealthOf(daemon(), bad), "NOT_SERVING");
  }
  request.set_model("m");
  EXPECT_EQ(Stream(client(), request).text, "fine");
  EXPECT_EQ(HealthOf(daemon(), "m"), "SERVING");
  EXPECT_EQ(HealthOf(daemon(), ""), "NOT_SERVING");
  EXPECT_EQ(HealthOf(daemon(), "other"), "error");
  for (const v1::Crash& crash : daemon().Crashes())
    EXPECT_THAT(crash.pinned_on(), testing::EndsWith("-on-load"));
}

TEST_F(Supervising, AnIdleProbeFindsALostDevice) {
  ServeFaulty("[supervision]\nprobe_interval = '100ms'");
  dir.Write("lost-device", "");
  WaitUntil("it is replaced", [&] { return daemon().Worker().restarts() == 1; });
  EXPECT_THAT(daemon().Worker().last_exit(), HasSubstr("the device is lost"));
}

TEST_F(Supervising, AWorkerOverItsMemoryLimitFinishesItsRequestAndIsReplaced) {
  ServeFaulty(DeviceConfig("cpu0", "memory_limit = '600MiB'"));
  const Streamed reply = Stream(client(), Ask("BLOAT SLOW", 25));
  EXPECT_EQ(reply.finish.usage().completion_tokens(), 25);
  EXPECT_EQ(reply.finish.resumes(), 0);
  WaitUntil("it is replaced", [&] { return daemon().Worker().restarts() == 1; });
  EXPECT_THAT(daemon().Worker().last_exit(), HasSubstr("memory_limit"));
}

TEST_F(Supervising, OperatorsDrainEnableAndRestartWithoutCostingARequest) {
  ServeFaulty();
  const std::string expected = Expected(Ask("hi"));
  auto drained = Held(Ask("hi"));
  EXPECT_EQ(Must(client().DrainWorker(ForDevice<v1::DrainWorkerRequest>("cpu0"))).worker().state(),
            v1::WORKER_STATE_DRAINING);
  EXPECT_EQ(ReasonName(Stream(client(), Ask("hi")).status), "NO_WORKER");
  Release();
  EXPECT_EQ(drained.get().text, expected);
  EXPECT_EQ(daemon().WaitForState(v1::WORKER_STATE_DISABLED).pid(), 0);

  Must(client().EnableWorker(ForDevice<v1::EnableWorkerRequest>("cpu0")));
  auto moved = Held(Ask("hi"));
  auto restart = ForDevice<v1::RestartWorkerRequest>("cpu0");
  restart.set_now(true);
  Must(client().RestartWorker(restart));
  Release();
  EXPECT_EQ(moved.get().text, expected);
  EXPECT_THAT(daemon().Crashes(), testing::IsEmpty());
  EXPECT_EQ(ReasonName(client().DrainWorker(ForDevice<v1::DrainWorkerRequest>("gpu9"))),
            "DEVICE_NOT_FOUND");
}

TEST_F(Supervising, SigtermLetsRunningRequestsFinishAndExitsWithZero) {
  ServeFaulty();
  const std::string expected = Expected(Ask("hi"));
  const int worker = daemon().Worker().pid();
  auto running = Held(Ask("hi"));
  kill(daemon().program().pid(), SIGTERM);
  WaitUntil("it says so", [&] { return HealthOf(daemon(), "") == "NOT_SERVING"; });
  EXPECT_EQ(ReasonName(Stream(client(), Ask("hi"), nullptr, {.reconnect_timeout = {}}).status),
            "SHUTTING_DOWN");
  Release();
  EXPECT_EQ(running.get().text, expected);
  EXPECT_TRUE(daemon().program().Wait().ok());
  EXPECT_FALSE(IsAlive(worker));
}

TEST_F(Supervising, SigtermEndsWhatIsLeftAtTheDeadlineRetryably) {
  ServeFaulty("[supervision]\ndrain_timeout = '100ms'");
  auto running = Held(Ask("hi"), {.reconnect_timeout = {}});
  kill(daemon().program().pid(), SIGTERM);
  EXPECT_EQ(ReasonName(running.get().status), "SHUTTING_DOWN");
  EXPECT_TRUE(daemon().program().Wait().ok());
}

}  // namespace
}  // namespace drover::test
