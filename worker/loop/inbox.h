#pragma once

#include <deque>

#include "lib/process/fd.h"
#include "proto/frames.h"

namespace drover {

// Reads the daemon's commands, on one thread.
class Inbox {
 public:
  // Ends the process if `fd` is not open.
  explicit Inbox(int fd);

  // Blocks. Ends the process if the daemon is gone, or the frame cannot be parsed.
  void Read(google::protobuf::MessageLite& command);
  // The next file descriptor that has arrived, or null. Call once for each command that has one.
  SharedFd TakeFile();

 private:
  int fd_;
  FrameDecoder decoder_;
  std::deque<Fd> files_;
};

}  // namespace drover
