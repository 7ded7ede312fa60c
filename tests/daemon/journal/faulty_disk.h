#pragma once

#include <sqlite3.h>

#include <functional>
#include <map>
#include <random>
#include <string>
#include <vector>

namespace drover::test {

// While it exists, it sees all of SQLite's writes, and knows which of them have been synced.
class FaultyDisk {
 public:
  FaultyDisk();
  FaultyDisk(const FaultyDisk&) = delete;
  FaultyDisk& operator=(const FaultyDisk&) = delete;
  ~FaultyDisk();

  // The files by name, as a power cut might leave them now. Each write since a file's last sync is
  // kept, lost, or torn into new, old and garbled pieces.
  std::map<std::string, std::string> AfterPowerCut(std::minstd_rand& random) const;

  std::function<void()> before_each_change = [] {};
  std::function<bool()> is_full = [] { return false; };

 private:
  struct Change {
    int64_t offset;
    std::string bytes;  // Empty for a truncation.
  };
  struct File {
    std::string synced;
    std::vector<Change> unsynced;
  };

  static int Open(sqlite3_vfs* vfs, const char* name, sqlite3_file* file, int flags, int* opened);
  static int Delete(sqlite3_vfs* vfs, const char* name, int sync);
  static int Write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset);
  static int Truncate(sqlite3_file* file, sqlite3_int64 size);
  static int Sync(sqlite3_file* file, int flags);
  static void Apply(const Change& change, std::string& content);

  sqlite3_vfs* real_ = sqlite3_vfs_find(nullptr);
  sqlite3_vfs vfs_ = *real_;
  struct Opened {
    std::string name;
    const sqlite3_io_methods* real;
    sqlite3_io_methods ours;
  };
  std::map<sqlite3_file*, Opened> opened_;
  std::map<std::string, File> files_;
};

}  // namespace drover::test
