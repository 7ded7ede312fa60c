#pragma once

#include <array>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/steady_timer.hpp>
#include <functional>
#include <memory>
#include <string>

#include "lib/process/fd.h"
#include "proto/wire.h"

namespace drover {

// The daemon's end of a worker's socket. Used on the loop's thread only.
//
// Frames that come faster than one every two milliseconds are read in batches. Waking for each
// would take the CPU from the threads that compute them, and they are as safe in the socket as
// here.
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

  void Send(const wire::Command& command);
  // Delivers all that has arrived.
  void Drain();
  // Nothing more is delivered, and the worker sees the end.
  void Shut();

 private:
  using Descriptor = boost::asio::posix::stream_descriptor;

  // Calls `then` once the socket is ready, and leaves it unwatched until the next such wait.
  void Await(Descriptor& watcher, Descriptor::wait_type ready, void (Channel::*then)());
  void OnReadable();
  // The number of bytes delivered, or -1 at the end.
  ssize_t Read();
  void Write();

  Fd socket_;
  Fd second_;  // Of the same socket, since epoll takes each descriptor once.
  Handlers handlers_;
  Descriptor readable_;
  Descriptor writable_;
  boost::asio::steady_timer pause_;
  std::chrono::steady_clock::time_point pause_from_;
  std::shared_ptr<bool> open_ = std::make_shared<bool>();  // Null once it is shut.
  std::array<char, 65536> buffer_{};
  std::string unsent_;
  size_t sent_ = 0;
};

}  // namespace drover
