#pragma once

#include <atomic>
#include <string>
#include <thread>

#include "lib/process/fd.h"

namespace drover::test {

// A TCP proxy on loopback, whose connections can be cut.
class CuttingProxy {
 public:
  explicit CuttingProxy(const std::string& target);

  const std::string& address() const { return address_; }
  // Resets every connection. Bytes that are on their way are lost.
  void Cut() { cut_ = true; }

 private:
  void Run(const std::string& target, const std::stop_token& stop);

  Fd listener_;
  std::string address_;
  std::atomic<bool> cut_ = false;
  std::jthread thread_;
};

}  // namespace drover::test
