#pragma once

namespace drover {

// Gives the calling thread a stack for signal handlers, unless it has one, so that a handler can
// run after the thread's own stack has overflowed.
void EnsureSignalStack();

}  // namespace drover
