#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <vector>
#include "absl/status/statusor.h"
#include "lib/process/mutex.h"

namespace drover {

// What a call needs. A key has a set of them; "admin" has all.
enum Role : uint8_t { kInference = 1, kMonitor = 2, kAdmin = 4 };

// Decides by API key who may call what. Safe on any thread. It holds only the keys' digests, and no
// message of its quotes one.
class ApiKeyAuth {
 public:
  struct Key {
    std::array<uint8_t, 32> digest;
    int roles;
  };

  // No file gives no keys, and then everyone may do everything. A file must have at least one.
  static absl::StatusOr<std::vector<Key>> ReadKeys(const std::filesystem::path& file);

  void SetKeys(std::vector<Key> keys);
  bool HasKeys() const;

  // `authorization` is the header's value. One of `roles` is enough. The time that this takes does
  // not depend on how much of a key is right.
  absl::Status Admit(std::string_view authorization, int roles) const;

 private:
  mutable Mutex mutex_;
  std::vector<Key> keys_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
