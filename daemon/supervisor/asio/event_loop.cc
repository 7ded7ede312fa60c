#include "daemon/supervisor/asio/event_loop.h"

#include <algorithm>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <random>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/time/clock.h"
#include "config/engines.h"
#include "daemon/supervisor/asio/task_pool.h"
#include "daemon/supervisor/asio/worker_process.h"
#include "daemon/supervisor/watchdog.h"
#include "lib/hardware/runtime.h"
#include "lib/process/cpus.h"
#include "lib/process/signal_stack.h"

namespace drover {

struct EventLoop::Impl {
  using Steady = std::chrono::steady_clock;

  // Every input event (a task, a timer or a worker's output) passes through here.
  void Handle(const std::function<void()>& input) {
    const Steady::time_point now = Steady::now();
    clock.Pass(absl::FromChrono(now - std::exchange(last_input, now)));
    input();
    const absl::Duration wait = std::min(advance() - clock.now(), interval);
    const Steady::time_point wake = now + absl::ToChronoNanoseconds(wait);
    if (armed && timer.expiry() <= wake) return;
    armed = true;
    timer.expires_at(wake);
    timer.async_wait([this](boost::system::error_code cancelled) {
      if (!cancelled) Handle([this] { armed = false; });
    });
  }

  ProcessContext Context(const DeviceSettings& device, ProcessListener& listener) {
    return {io,
            [this](const std::function<void()>& input) { Handle(input); },
            listener,
            device.name,
            TraitsOf(device.engine).runs_profiles,
            closer};
  }

  std::filesystem::path worker_program;
  absl::Duration interval;
  AwakeClock clock;
  boost::asio::io_context io{1};
  boost::asio::steady_timer timer{io};
  bool armed = false;
  Steady::time_point last_input = Steady::now();
  std::function<absl::Time()> advance;
  std::minstd_rand random{std::random_device()()};
  std::shared_ptr<TaskPool> closer = std::make_shared<TaskPool>(1);
  std::thread thread;
};

EventLoop::EventLoop(const Supervision& rules, std::filesystem::path worker_program)
    : impl_(new Impl{std::move(worker_program), HeartbeatInterval(rules), AwakeClock(rules)}) {}

EventLoop::~EventLoop() { Stop(); }

void EventLoop::Start(std::function<absl::Time()> advance) {
  impl_->advance = std::move(advance);
  Post([] {});
  impl_->thread = std::thread([this] {
    EnsureSignalStack();
    impl_->io.run();
  });
}

void EventLoop::Stop() {
  impl_->io.stop();
  if (impl_->thread.joinable()) impl_->thread.join();
}

void EventLoop::Post(std::function<void()> task) {
  boost::asio::post(impl_->io,
                    [impl = impl_.get(), task = std::move(task)] { impl->Handle(task); });
}

void EventLoop::PostAfter(std::chrono::nanoseconds delay, std::function<void()> task) {
  const auto timer = std::make_shared<boost::asio::steady_timer>(impl_->io, delay);
  timer->async_wait([impl = impl_.get(), timer, task = std::move(task)](
                        boost::system::error_code /*never*/) { impl->Handle(task); });
}

absl::Time EventLoop::Now() const { return impl_->clock.now(); }
absl::Time EventLoop::WallTime() const { return absl::Now(); }
double EventLoop::Random() { return std::uniform_real_distribution<>()(impl_->random); }

absl::StatusOr<std::unique_ptr<HostProcess>> EventLoop::StartWorker(const DeviceSettings& device,
                                                                    ProcessListener& listener) {
  // Checked here because the kernel silently drops disallowed CPUs from an affinity mask.
  if (const std::vector<int> allowed = AllowedCpus();
      !std::ranges::includes(allowed, device.cpus)) {
    return absl::InvalidArgumentError(absl::StrCat("its cpus are ", absl::StrJoin(device.cpus, ","),
                                                   ", but the daemon may use only ",
                                                   absl::StrJoin(allowed, ",")));
  }
  ChildSpec spec{.argv = {impl_->worker_program, "serve"},
                 .cpus = device.cpus,
                 .channel_fd = wire::kChannelFd,
                 .outlives_us = TraitsOf(device.engine).runs_profiles};
  // Huge pages make compute buffers faster to allocate, and to free after a kill.
  if (TraitsOf(device.engine).uses_llama_cpp && std::getenv("GLIBC_TUNABLES") == nullptr)
    spec.environment.emplace_back("GLIBC_TUNABLES=glibc.malloc.hugetlb=1");
  UseLibraries(
      device.llama_dir.empty() ? FindRuntime(device.store, device.backend) : device.llama_dir,
      spec);
  return StartHostProcess(spec, impl_->Context(device, listener));
}

absl::StatusOr<std::unique_ptr<HostProcess>> EventLoop::StartReset(const DeviceSettings& device,
                                                                   ProcessListener& listener) {
  return StartHostProcess(
      {.argv = device.reset_command, .environment = {"DROVER_DEVICE=" + device.name}},
      impl_->Context(device, listener));
}

}  // namespace drover
