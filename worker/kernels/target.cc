#include "worker/kernels/target.h"

#include <hwy/targets.h>
#include <sys/auxv.h>

#include <array>
#include <cstdint>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

namespace drover::kernels {
namespace {

struct Target {
  int64_t bit;
  std::string_view name;
};

// Fastest first.
constexpr std::array<Target, 7> kTargets = {{{HWY_AVX3_DL, "avx512-vnni"},
                                             {HWY_AVX3, "avx512"},
                                             {HWY_AVX2, "avx2"},
                                             {HWY_SSE4, "sse4"},
                                             {HWY_SSE2, "sse2"},
                                             {HWY_NEON, "neon-dot"},
                                             {HWY_NEON_WITHOUT_AES, "neon"}}};

int64_t DetectTargets() {
  int64_t bits = hwy::SupportedTargets() & HWY_TARGETS;
#if HWY_ARCH_ARM_A64
  // Our build of this target uses SDOT, which Highway does not check for.
  if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) == 0) bits &= ~HWY_NEON;
#endif
  return bits;
}

bool IsSupported(const Target& target) {
  // Detected only once, because after UseTarget() Highway no longer reports the disabled targets.
  static const int64_t detected = DetectTargets();
  return (detected & target.bit) != 0;
}

}  // namespace

std::vector<std::string> SupportedTargets() {
  std::vector<std::string> names;
  for (const Target& target : kTargets) {
    if (IsSupported(target)) names.emplace_back(target.name);
  }
  return names;
}

absl::StatusOr<std::string> UseTarget(std::string_view name) {
  for (const Target& target : kTargets) {
    if (IsSupported(target) && (name == "auto" || name == target.name)) {
      hwy::DisableTargets(~target.bit);
      return std::string(target.name);
    }
  }
  return absl::FailedPreconditionError(absl::StrCat("this CPU cannot run the ", name,
                                                    " kernels; set `kernels` to auto, off, ",
                                                    absl::StrJoin(SupportedTargets(), ", ")));
}

}  // namespace drover::kernels
