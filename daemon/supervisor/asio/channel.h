#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>
#include <functional>
#include <memory>
#include <string>

#include "lib/process/fd.h"
#include "proto/wire.h"

namespace drover {

// The daemon's end of a worker's socket. Used on the event loop's thread only.
//
// Frames that arrive less than 2 ms apart are read in batches. Waking up for each frame would take
// CPU time from the worker's compute threads, and frames waiting in the socket are not lost if the
// worker crashes.
class Channel {
 public:
  struct Handlers {
    std::function<void(std::string_view)> on_bytes;
    std::function<void()> on_end;
  };

  // The handlers may call Shut(), but not destroy the object.
  Channel(boost::asio::io_context& io, Fd socket, Handlers handlers);
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;
  ~Channel();

  // `file` goes with the command, and may be null.
  void Send(const wire::Command& command, SharedFd file);
  // The next file descriptor that has arrived. Invalid if there is none.
  Fd TakeFile();
  // Passes all bytes that have already arrived to `on_bytes`.
  void Drain();
  // Shuts the socket down. No handler is called afterwards, and the worker reads end of file.
  void Shut();

 private:
  using Descriptor = boost::asio::posix::stream_descriptor;

  // Calls `then` once the socket is ready. The socket is then not polled until the next Await().
  void Await(Descriptor& watcher, Descriptor::wait_type ready, void (Channel::*then)());
  void OnReadable();
  // Returns the number of bytes passed to `on_bytes`, or -1 at end of file or on an error.
  ssize_t Read();
  void Write();

  Fd socket_;
  Fd second_;  // A duplicate of socket_, since epoll accepts each descriptor only once.
  Handlers handlers_;
  Descriptor readable_;
  Descriptor writable_;
  boost::asio::steady_timer pause_;
  std::chrono::steady_clock::time_point pause_from_;
  std::shared_ptr<bool> open_ = std::make_shared<bool>();  // Null after Shut().
  std::array<char, 65536> buffer_{};
  std::string unsent_;
  size_t sent_ = 0;
  std::deque<SharedFd> unsent_files_;
  std::deque<Fd> received_files_;
};

}  // namespace drover
