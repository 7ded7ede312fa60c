#include "lib/process/signal_stack.h"

#include <csignal>
#include <vector>

namespace drover {
namespace {

class SignalStack {
 public:
  SignalStack() {
    // A sanitizer gives each thread one of its own.
    if (stack_t old{}; sigaltstack(nullptr, &old) != 0 || (old.ss_flags & SS_DISABLE) == 0) return;
    memory_.resize(64 << 10);
    const stack_t stack{.ss_sp = memory_.data(), .ss_size = memory_.size()};
    sigaltstack(&stack, nullptr);
  }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() {
    const stack_t none{.ss_flags = SS_DISABLE};
    if (!memory_.empty()) sigaltstack(&none, nullptr);
  }

 private:
  std::vector<char> memory_;
};

}  // namespace

void EnsureSignalStack() { thread_local const SignalStack stack; }

}  // namespace drover
