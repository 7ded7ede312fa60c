#pragma once

#include <string>

namespace drover::test {

// Kills the daemon, kills its worker and cuts connections under load, `faults` times in all.
// Returns whether every gRPC stream, job and background response equalled its undisturbed run. An
// empty `model` stands for a tiny random one.
bool RunDaemonChaos(int faults, const std::string& model, unsigned seed);

}  // namespace drover::test
