#include "daemon/supervisor/asio/timer_thread.h"
#include "lib/process/signal_stack.h"

#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <thread>

namespace drover {

struct TimerThread::Impl {
  boost::asio::io_context io{1};
  std::thread thread;
};

TimerThread::TimerThread() : impl_(std::make_unique<Impl>()) {}
TimerThread::~TimerThread() { Stop(); }

void TimerThread::Start() {
  impl_->thread = std::thread([this] {
    EnsureSignalStack();
    const auto keep_running = boost::asio::make_work_guard(impl_->io);
    impl_->io.run();
  });
}

void TimerThread::Stop() {
  impl_->io.stop();
  if (impl_->thread.joinable()) impl_->thread.join();
}

void TimerThread::Post(std::function<void()> task) {
  boost::asio::post(impl_->io, std::move(task));
}

void TimerThread::PostAfter(std::chrono::nanoseconds delay, std::function<void()> task) {
  const auto timer = std::make_shared<boost::asio::steady_timer>(impl_->io, delay);
  timer->async_wait(
      [timer, task = std::move(task)](boost::system::error_code /*never*/) { task(); });
}

}  // namespace drover
