#include "daemon/chat/jinja/budget.h"

#include "daemon/chat/jinja/error.h"

namespace drover::jinja {
namespace {

thread_local Budget* current_budget = nullptr;

void Spend(size_t& left, size_t amount, std::string_view what) {
  if (amount > left) Fail("the template takes too ", what);
  left -= amount;
}

}  // namespace

Budget::Budget(size_t input_bytes)
    : steps_(5'000'000 + 16 * input_bytes), bytes_((size_t{128} << 20) + 32 * input_bytes) {
  current_budget = this;
}

Budget::~Budget() { current_budget = nullptr; }

void Budget::Step() { Scan(0); }

void Budget::Scan(size_t bytes) {
  if (current_budget != nullptr) Spend(current_budget->steps_, 1 + bytes / 32, "many steps");
}

void Budget::Allocate(size_t bytes) {
  if (current_budget != nullptr) Spend(current_budget->bytes_, bytes, "much memory");
}

Nested::Nested(int& depth, int line) : depth_(depth) {
  if (depth_ >= kMaxNesting) FailAt(line, "the template nests more than ", kMaxNesting, " deep");
  ++depth_;
}

}  // namespace drover::jinja
