// The kernels are compiled once for each of several instruction sets, called targets.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

namespace drover::kernels {

// The names of the targets that this CPU can run, fastest first. It is never empty.
std::vector<std::string> SupportedTargets();

// Makes the whole process use the target `name`, or the fastest for "auto", and returns its name.
// Graphs that have already run keep the target that they had.
absl::StatusOr<std::string> UseTarget(std::string_view name);

}  // namespace drover::kernels
