// Passes file descriptors beside the bytes of a Unix stream socket.

#pragma once

#include <sys/types.h>

#include <deque>
#include <span>
#include <string_view>

#include "lib/process/fd.h"

namespace drover {

// Like send(). The descriptor goes with the first byte, if any is sent. `file` may be null.
ssize_t SendWithFd(int socket, std::string_view bytes, const Fd* file, int flags);

// Like recv(), and adds the descriptor that came with the bytes, if any, to `files`. If this
// process has too many open, that one is invalid, so the later ones keep their places.
ssize_t ReceiveWithFd(int socket, std::span<char> buffer, std::deque<Fd>& files, int flags);

}  // namespace drover
