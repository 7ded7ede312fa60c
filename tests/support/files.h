#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

namespace drover::test {

// A folder that is removed with the object.
class TempDir {
 public:
  TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;
  ~TempDir();

  std::string path() const { return path_; }
  std::string operator/(std::string_view name) const { return path_ / name; }
  // Makes missing folders, and returns the file's path.
  std::string Write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

std::string ReadFile(const std::filesystem::path& path);

// Polls. Throws if the condition is still false after a minute.
void WaitUntil(std::string_view what, const std::function<bool()>& condition);

bool IsAlive(int pid);

}  // namespace drover::test
