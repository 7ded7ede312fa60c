// Whether a build of llama.cpp can run on this CPU. Instruction sets go by ggml's names.
#pragma once

#include <span>
#include <string>
#include <vector>

namespace drover {

// Of those that make a large difference, the ones that this CPU has.
std::vector<std::string> CpuInstructionSets();

// Those of a build that `cpu` lacks, and that would crash it, such as "AVX2 and AVX512"; or "".
std::string MissingInstructionSets(std::span<const std::string> built,
                                   std::span<const std::string> cpu);

}  // namespace drover
