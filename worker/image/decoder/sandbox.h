#pragma once

#include <cstdint>

namespace drover::image {

// Limits this process for good. It can map `memory` more bytes, and can open no descriptor, write
// no file and start no process. Where the kernel has Landlock, that also denies it all files, TCP,
// and signals to other processes, which holds even for root. The parent limits its time.
void EnterSandbox(uint64_t memory);

}  // namespace drover::image
