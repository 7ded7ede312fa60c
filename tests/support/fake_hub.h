#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lib/process/fd.h"

namespace drover::test {

// A mock Hugging Face hub on loopback with one repository, "acme/tiny". It lists two files per
// page, and serves files through a redirect, with range requests. Under /acme/tiny/resolve/main it
// also works as a plain file server.
class FakeHub {
 public:
  struct Behaviour {
    size_t cut_after = SIZE_MAX;  // Hangs up after this many bytes of a body.
    bool ignore_ranges = false;
    bool corrupt = false;
    std::string token;  // Required, if set.
  };

  FakeHub(std::map<std::string, std::string> files, Behaviour behaviour);
  explicit FakeHub(std::map<std::string, std::string> files)
      : FakeHub(std::move(files), Behaviour()) {}
  FakeHub(const FakeHub&) = delete;
  FakeHub& operator=(const FakeHub&) = delete;
  ~FakeHub();

  std::string endpoint() const { return endpoint_; }
  // "NAME@OFFSET" for each file that was asked for.
  std::vector<std::string> downloads();

 private:
  std::string Answer(const std::string& request);
  std::string ListPage(size_t first) const;

  std::map<std::string, std::string> files_;
  Behaviour behaviour_;
  Fd listener_;
  std::string endpoint_;
  std::mutex mutex_;
  std::vector<std::string> downloads_;
  std::thread thread_;
};

}  // namespace drover::test
