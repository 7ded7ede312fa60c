#include "lib/hardware/instructions.h"

#include <sys/auxv.h>

#include <algorithm>

#include "absl/strings/str_join.h"

namespace drover {

std::vector<std::string> CpuInstructionSets() {
  std::vector<std::string> names;
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx")) names.emplace_back("AVX");
  if (__builtin_cpu_supports("avx2")) names.emplace_back("AVX2");
  if (__builtin_cpu_supports("avx512bw")) names.emplace_back("AVX512");
#elif defined(__aarch64__)
  // HWCAP_ASIMDDP and HWCAP2_I8MM, which older C libraries do not name.
  if ((getauxval(AT_HWCAP) >> 20 & 1) != 0) names.emplace_back("DOTPROD");
  if ((getauxval(AT_HWCAP2) >> 13 & 1) != 0) names.emplace_back("MATMUL_INT8");
#endif
  return names;
}

std::string MissingInstructionSets(std::span<const std::string> built,
                                   std::span<const std::string> cpu) {
  std::vector<std::string_view> names;
  for (const std::string_view name : {"AVX", "AVX2", "AVX512", "DOTPROD", "MATMUL_INT8"}) {
    if (std::ranges::count(built, name) > 0 && std::ranges::count(cpu, name) == 0)
      names.push_back(name);
  }
  if (names.size() < 2) return absl::StrJoin(names, "");
  return absl::StrJoin(names.begin(), names.end() - 1, ", ") + " and " + std::string(names.back());
}

}  // namespace drover
