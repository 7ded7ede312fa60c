#include "daemon/supervisor/asio/task_pool.h"
#include "lib/process/signal_stack.h"

#include <boost/asio/post.hpp>
#include <boost/asio/thread_pool.hpp>

namespace drover {

struct TaskPool::Impl {
  boost::asio::thread_pool threads;
};

TaskPool::TaskPool(int threads) : impl_(new Impl{boost::asio::thread_pool(threads)}) {}
TaskPool::~TaskPool() { Join(); }

void TaskPool::Post(std::function<void()> task) {
  boost::asio::post(impl_->threads, [task = std::move(task)] {
    EnsureSignalStack();
    task();
  });
}
void TaskPool::Join() { impl_->threads.join(); }

}  // namespace drover
