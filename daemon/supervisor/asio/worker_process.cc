#include "daemon/supervisor/asio/worker_process.h"

#include <fcntl.h>
#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>

#include "daemon/supervisor/asio/channel.h"
#include "lib/errors/macros.h"
#include "lib/process/proc.h"
#include "lib/text/display.h"
#include "proto/frames.h"

namespace drover {
namespace {

using Descriptor = boost::asio::posix::stream_descriptor;
using std::chrono::milliseconds;

constexpr size_t kTailLines = 20;
constexpr int kLinesPerSecond = 100;

class WorkerProcess final : public HostProcess {
 public:
  WorkerProcess(std::unique_ptr<Child> child, ProcessContext context)
      : context_(std::move(context)), child_(std::move(child)) {
    for (const OutputPump::Stream stream : OutputPump::kStreams) {
      pipes_[stream].assign(child_->output.fd(stream));
      WatchOutput(stream);
    }
    if (child_->channel.valid()) {
      channel_ = std::make_unique<Channel>(
          context_.io, std::move(child_->channel),
          Channel::Handlers{[this](std::string_view bytes) { OnBytes(bytes); },
                            [this] { Break(""); }});
    }
    if (child_->exited.valid()) {
      exited_.assign(child_->exited.Release());
      exited_.async_wait(Descriptor::wait_read, IfAlive([this] { OnExit(); }));
    } else {
      PollExit();
    }
  }

  WorkerProcess(const WorkerProcess&) = delete;
  WorkerProcess& operator=(const WorkerProcess&) = delete;
  // The child's OutputPump owns these descriptors, so they must not be closed here.
  ~WorkerProcess() override {
    for (Descriptor& pipe : pipes_) pipe.release();
  }

  int pid() const override { return child_->pid(); }
  uint64_t MemoryBytes() const override {
    if (!context_.count_descendants) return ResidentBytes(pid());
    uint64_t bytes = 0;
    for (const ProcessInfo& process : child_->Family()) bytes += ResidentBytes(process.pid);
    return bytes;
  }

  std::vector<std::string> StderrTail() const override { return {tail_.begin(), tail_.end()}; }

  void Send(const wire::Command& command, SharedFd file) override {
    channel_->Send(command, std::move(file));
  }

  SharedFd TakeSealedFile(uint64_t bytes) override {
    constexpr int kSeals = F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW;
    Fd file = channel_->TakeFile();
    const int seals = fcntl(file.get(), F_GET_SEALS);
    if (struct stat info{}; seals < 0 || (seals & kSeals) != kSeals ||
                            fstat(file.get(), &info) != 0 ||
                            std::cmp_not_equal(info.st_size, bytes))
      return nullptr;
    return {new Fd(std::move(file)),
            [closer = context_.closer](const Fd* last) { closer->Post([last] { delete last; }); }};
  }

  void SetLogAll(bool all) override { log_all_ = all; }

  void Kill(absl::Duration grace) override {
    killed_ = true;
    if (channel_) {
      channel_->Shut();
      kill_at_ = std::chrono::steady_clock::now() + absl::ToChronoNanoseconds(grace);
    }
    Reap(milliseconds(0));
  }

 private:
  // A handler that was already queued may run after this object is gone.
  std::function<void(boost::system::error_code)> IfAlive(std::function<void()> then) {
    return [alive = std::weak_ptr(alive_),
            then = std::move(then)](boost::system::error_code cancelled) {
      if (!cancelled && !alive.expired()) then();
    };
  }

  void Break(const std::string& why) {
    if (!killed_) context_.handle([&] { context_.listener.OnBroken(why); });
  }

  // Reports that the worker sent before it died are still delivered.
  void OnExit() {
    if (channel_) channel_->Drain();
    Break("");
  }

  void OnBytes(std::string_view bytes) {
    decoder_.Feed(bytes);
    context_.handle([this] { DeliverReports(); });
  }

  void DeliverReports() {
    wire::Report report;
    while (!killed_) {
      const absl::StatusOr<bool> complete = decoder_.Next(report);
      if (!complete.ok()) {
        return context_.listener.OnBroken(
            absl::StrCat("broke the protocol: ", complete.status().message()));
      }
      if (!*complete) return;
      context_.listener.OnReport(report);
    }
  }

  void WatchOutput(OutputPump::Stream stream) {
    pipes_[stream].async_wait(Descriptor::wait_read, IfAlive([this, stream] {
                                ReadOutput(stream);
                                if (child_->output.fd(stream) >= 0) WatchOutput(stream);
                              }));
  }

  void ReadOutput(OutputPump::Stream stream) {
    for (const std::string& line : child_->output.Read(stream).lines)
      OnLine(Printable(line), stream == OutputPump::kStderr);
  }

  void OnLine(const std::string& line, bool is_stderr) {
    if (is_stderr) tail_.push_back(line);
    if (tail_.size() > kTailLines) tail_.pop_front();
    if (const auto now = std::chrono::steady_clock::now();
        now - second_ > std::chrono::seconds(1)) {
      second_ = now;
      lines_this_second_ = 0;
    }
    std::string_view notice;
    if (!log_all_) {
      if (++lines_this_second_ > kLinesPerSecond) return;
      if (lines_this_second_ == kLinesPerSecond) notice = " (more lines this second are dropped)";
    }
    spdlog::info("{} [{}]: {}{}", context_.device, pid(), line, notice);
  }

  void PollExit() {
    timer_.expires_after(milliseconds(200));
    timer_.async_wait(IfAlive([this] {
      if (child_->Status()) return OnExit();
      if (!killed_) PollExit();
    }));
  }

  // There is no notification when descendants exit, so this polls, at growing intervals.
  void Reap(milliseconds wait) {
    timer_.expires_after(wait);
    timer_.async_wait(IfAlive([this, wait] {
      if (!child_->Status() && std::chrono::steady_clock::now() < kill_at_)
        return Reap(milliseconds(5));
      if (!child_->KillAndReap())
        return Reap(std::min(wait * 5 / 4 + milliseconds(1), milliseconds(1000)));
      // The first read empties a pipe, and the second sees end of file.
      for (int pass = 0; pass < 2; ++pass) {
        for (const OutputPump::Stream stream : OutputPump::kStreams) ReadOutput(stream);
      }
      // The listener may destroy this object.
      const ProcessContext context = context_;
      ExitStatus status = child_->Status().value_or(ExitStatus());
      status.out_of_memory = status.signal == SIGKILL && OomKills() > oom_kills_at_start_;
      context.handle([&] { context.listener.OnGone(status); });
    }));
  }

  ProcessContext context_;
  std::unique_ptr<Child> child_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  std::unique_ptr<Channel> channel_;
  Descriptor exited_{context_.io};
  std::array<Descriptor, 2> pipes_{Descriptor(context_.io), Descriptor(context_.io)};
  boost::asio::steady_timer timer_{context_.io};
  FrameDecoder decoder_;
  bool killed_ = false;
  uint64_t oom_kills_at_start_ = OomKills();
  std::chrono::steady_clock::time_point kill_at_;
  std::deque<std::string> tail_;
  std::chrono::steady_clock::time_point second_;
  int lines_this_second_ = 0;
  bool log_all_ = false;
};

}  // namespace

absl::StatusOr<std::unique_ptr<HostProcess>> StartHostProcess(const ChildSpec& spec,
                                                              ProcessContext context) {
  ASSIGN_OR_RETURN(std::unique_ptr<Child> child, Child::Start(spec));
  return std::make_unique<WorkerProcess>(std::move(child), std::move(context));
}

}  // namespace drover
