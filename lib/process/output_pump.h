#pragma once

#include <array>
#include <string>
#include <vector>

#include "lib/process/fd.h"

namespace drover {

// Reads a child's stdout and stderr without blocking, and splits them into lines. The owner waits
// for fd() in its own way, with poll() or Asio, and then calls Read().
class OutputPump {
 public:
  enum Stream { kStdout, kStderr };
  static constexpr std::array<Stream, 2> kStreams = {kStdout, kStderr};
  // A longer line is cut to this many bytes.
  static constexpr size_t kMaxLine = 2000;

  struct Chunk {
    std::string bytes;               // Exactly as the child wrote them.
    std::vector<std::string> lines;  // The non-empty lines that those bytes completed.
  };

  OutputPump() = default;
  OutputPump(Fd out, Fd err);

  // The descriptor to poll. After the end of the stream this is -1, which poll() ignores, though
  // the descriptor itself stays open.
  int fd(Stream stream) const { return pipes_[stream].ended ? -1 : pipes_[stream].fd.get(); }

  // Returns the output that is available now, up to 64 KiB. An unfinished line is completed at the
  // end of the stream, or when `writer_ended` is set and the pipe is empty, since a grandchild may
  // keep the pipe open.
  Chunk Read(Stream stream, bool writer_ended = false);

 private:
  struct Pipe {
    Fd fd;
    bool ended = false;
    std::string line;
  };

  std::array<Pipe, 2> pipes_;
};

}  // namespace drover
