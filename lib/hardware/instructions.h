// Whether a build of llama.cpp can run on this CPU. Instruction sets go by ggml's names.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace drover {

// The instruction sets that this CPU has, among those that matter most for speed.
std::vector<std::string> CpuInstructionSets();

// The instruction sets in `built` that `cpu` lacks, which would crash that build. Returns text such
// as "AVX2 and AVX512", or "" if none is missing.
std::string MissingInstructionSets(std::span<const std::string> built,
                                   std::span<const std::string> cpu);

}  // namespace drover
