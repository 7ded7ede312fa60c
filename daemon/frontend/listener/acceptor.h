#pragma once

#include <functional>
#include <thread>
#include <vector>

#include "lib/process/fd.h"

namespace drover {

// Accepts connections on a thread of its own, until it is destroyed. The sockets are then only
// closed, so another process that has them keeps their queues.
class Acceptor {
 public:
  // `sockets` must be listening, and not block.
  Acceptor(std::vector<Fd> sockets, std::function<void(Fd)> on_connection);
  Acceptor(const Acceptor&) = delete;
  Acceptor& operator=(const Acceptor&) = delete;
  ~Acceptor();

 private:
  void Run() const;

  std::vector<Fd> sockets_;
  std::function<void(Fd)> on_connection_;
  Fd stop_;
  std::thread thread_;
};

}  // namespace drover
