#include "lib/process/output_pump.h"

#include <fcntl.h>

#include <cerrno>

namespace drover {

OutputPump::OutputPump(Fd out, Fd err) : pipes_{{{std::move(out)}, {std::move(err)}}} {
  for (const Pipe& pipe : pipes_) fcntl(pipe.fd.get(), F_SETFL, O_NONBLOCK);
}

OutputPump::Chunk OutputPump::Read(Stream stream, bool writer_ended) {
  Pipe& pipe = pipes_[stream];
  Chunk chunk;
  if (pipe.ended) return chunk;
  std::array<char, 65536> buffer;
  const ssize_t size = read(pipe.fd.get(), buffer.data(), buffer.size());
  // A terminal reports its end as EIO.
  pipe.ended = size == 0 || (size < 0 && errno != EAGAIN && errno != EINTR);
  if (size > 0) chunk.bytes.assign(buffer.data(), size);

  const auto end_line = [&] {
    if (!pipe.line.empty()) chunk.lines.push_back(std::exchange(pipe.line, {}));
  };
  for (const char byte : chunk.bytes) {
    if (byte == '\n') {
      end_line();
    } else if (pipe.line.size() < kMaxLine) {
      pipe.line += byte;
    }
  }
  if (pipe.ended || (writer_ended && chunk.bytes.empty())) end_line();
  return chunk;
}

}  // namespace drover
