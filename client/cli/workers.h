// What `status` and `top` both show.
#pragma once

#include <string>

#include "drover/v1/admin.pb.h"

namespace drover::cli {

std::string StateWord(v1::WorkerState state);

// The lines under the table: each worker's models, kernels and last exit.
std::string WorkerNotes(const v1::ListWorkersResponse& list);

}  // namespace drover::cli
