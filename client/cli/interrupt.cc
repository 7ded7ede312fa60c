#include "client/cli/interrupt.h"

#include <semaphore.h>

namespace drover::cli {
namespace {

// Cancelling a call is not async-signal-safe, so the handler posts this semaphore and a thread does
// the cancelling.
sem_t interrupted;

}  // namespace

CancelOnInterrupt::CancelOnInterrupt() {
  sem_init(&interrupted, 0, 0);
  struct sigaction action{};
  action.sa_handler = [](int) { sem_post(&interrupted); };
  action.sa_flags = SA_RESTART;
  sigaction(SIGINT, &action, &previous_);
  thread_ = std::thread([this] {
    while (sem_wait(&interrupted) != 0) {
    }
    canceller_.Cancel();
  });
}

CancelOnInterrupt::~CancelOnInterrupt() {
  sigaction(SIGINT, &previous_, nullptr);
  sem_post(&interrupted);
  thread_.join();
}

}  // namespace drover::cli
