// libFuzzer's entry point, for the target that $DROVER_FUZZ_TARGET names.
#include <algorithm>
#include <cstdlib>

#include "absl/log/check.h"
#include "tests/fuzz/targets.h"

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  using drover::test::kFuzzTargets;
  static const char* const name = std::getenv("DROVER_FUZZ_TARGET");
  CHECK(name != nullptr) << "set DROVER_FUZZ_TARGET";
  const auto* target = std::ranges::find(kFuzzTargets, name, &drover::test::FuzzTarget::name);
  CHECK(target != kFuzzTargets.end()) << "there is no fuzz target named " << name;
  target->run({data, size});
  return 0;
}
