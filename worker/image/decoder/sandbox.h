#pragma once

#include <cstdint>

namespace drover::image {

// How much memory a decoder may take without making the kernel kill its worker: half of what is
// free, and an eighth of a cgroup's limit, but from 256 MiB to 1 GiB.
uint64_t AffordableMemory();

// Limits this process for good. It can map `memory` more bytes. A seccomp filter lets it use only
// the descriptors that it has, and manage its memory. Landlock also denies it all files and TCP.
// Each of the two applies where the kernel has it. The parent limits its time.
void EnterSandbox(uint64_t memory);

}  // namespace drover::image
