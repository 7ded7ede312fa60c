#include "tests/daemon/journal/faulty_disk.h"

#include <algorithm>
#include <filesystem>

namespace drover::test {
namespace {

FaultyDisk* the_disk = nullptr;

}  // namespace

FaultyDisk::FaultyDisk() {
  the_disk = this;
  vfs_.zName = "faulty";
  vfs_.xOpen = Open;
  vfs_.xDelete = Delete;
  sqlite3_vfs_register(&vfs_, /*makeDflt=*/1);
}

FaultyDisk::~FaultyDisk() {
  sqlite3_vfs_unregister(&vfs_);
  sqlite3_vfs_register(real_, /*makeDflt=*/1);
}

int FaultyDisk::Open(sqlite3_vfs* /*vfs*/, const char* name, sqlite3_file* file, int flags,
                     int* opened) {
  const int code = the_disk->real_->xOpen(the_disk->real_, name, file, flags, opened);
  if (code != SQLITE_OK || name == nullptr) return code;
  Opened& entry = the_disk->opened_[file] = {std::filesystem::path(name).filename(), file->pMethods,
                                             *file->pMethods};
  entry.ours.xWrite = Write;
  entry.ours.xTruncate = Truncate;
  entry.ours.xSync = Sync;
  file->pMethods = &entry.ours;
  return code;
}

int FaultyDisk::Delete(sqlite3_vfs* /*vfs*/, const char* name, int sync) {
  the_disk->files_.erase(std::filesystem::path(name).filename());
  return the_disk->real_->xDelete(the_disk->real_, name, sync);
}

int FaultyDisk::Write(sqlite3_file* file, const void* bytes, int size, sqlite3_int64 offset) {
  the_disk->before_each_change();
  if (the_disk->is_full()) return SQLITE_FULL;
  const Opened& entry = the_disk->opened_.at(file);
  the_disk->files_[entry.name].unsynced.push_back(
      {offset, std::string(static_cast<const char*>(bytes), size)});
  return entry.real->xWrite(file, bytes, size, offset);
}

int FaultyDisk::Truncate(sqlite3_file* file, sqlite3_int64 size) {
  the_disk->before_each_change();
  const Opened& entry = the_disk->opened_.at(file);
  the_disk->files_[entry.name].unsynced.push_back({size, ""});
  return entry.real->xTruncate(file, size);
}

int FaultyDisk::Sync(sqlite3_file* file, int /*flags*/) {
  the_disk->before_each_change();
  File& state = the_disk->files_[the_disk->opened_.at(file).name];
  for (const Change& change : state.unsynced) Apply(change, state.synced);
  state.unsynced.clear();
  return SQLITE_OK;
}

void FaultyDisk::Apply(const Change& change, std::string& content) {
  const size_t end = change.offset + change.bytes.size();
  content.resize(change.bytes.empty() ? end : std::max(end, content.size()));
  content.replace(change.offset, change.bytes.size(), change.bytes);
}

std::map<std::string, std::string> FaultyDisk::AfterPowerCut(std::minstd_rand& random) const {
  constexpr size_t kSector = 512;
  std::map<std::string, std::string> files;
  for (const auto& [name, file] : files_) {
    std::string& content = files[name] = file.synced;
    for (const Change& change : file.unsynced) {
      const uint32_t fate = random() % 4;
      if (fate < 2) Apply(change, content);
      for (size_t done = 0; fate == 2 && done < change.bytes.size(); done += kSector) {
        Change piece{change.offset + static_cast<int64_t>(done),
                     change.bytes.substr(done, kSector)};
        if (random() % 3 == 0)
          std::ranges::generate(piece.bytes, [&] { return static_cast<char>(random()); });
        if (random() % 2 == 0) Apply(piece, content);
      }
    }
  }
  return files;
}

}  // namespace drover::test
