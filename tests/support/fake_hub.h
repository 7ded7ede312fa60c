#pragma once

#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "lib/process/fd.h"

namespace drover::test {

// A mock Hugging Face hub on loopback with one repository, "acme/tiny". It lists two files per
// page, and serves files through a redirect, with range requests. The tag "v1" is its first commit.
// Under /acme/tiny/resolve/main it also works as a plain file server.
class FakeHub {
 public:
  using Files = std::map<std::string, std::string>;
  struct Behaviour {
    size_t cut_after = SIZE_MAX;  // Hangs up after this many bytes of a body.
    bool ignore_ranges = false;
    bool corrupt = false;
    std::string token;  // Required, if set.
  };

  FakeHub(Files files, Behaviour behaviour);
  explicit FakeHub(Files files) : FakeHub(std::move(files), Behaviour()) {}
  FakeHub(const FakeHub&) = delete;
  FakeHub& operator=(const FakeHub&) = delete;
  ~FakeHub();

  std::string endpoint() const { return endpoint_; }
  // "NAME@OFFSET" for each file that was asked for.
  std::vector<std::string> downloads();
  // Adds a commit to the main branch: now, or just after the branch has next been looked up.
  void Commit(Files files, bool after_lookup = false);
  // The next requests whose path has `part` get these responses, such as "503 X\r\n", and no body.
  // An empty one is a broken connection.
  void Fail(const std::string& part, const std::vector<std::string>& heads);

 private:
  std::string Answer(const std::string& request);
  std::string ListPage(size_t commit, size_t first) const;
  std::string LookUp(std::string_view revision);
  std::string ServeFile(std::string_view path, const std::string& request);

  std::vector<Files> commits_;  // A commit's id is its index.
  size_t main_ = 0;
  std::vector<std::pair<std::string, std::string>> faults_;
  Behaviour behaviour_;
  Fd listener_;
  std::string endpoint_;
  std::mutex mutex_;
  std::vector<std::string> downloads_;
  std::thread thread_;
};

}  // namespace drover::test
