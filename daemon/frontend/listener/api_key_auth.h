#pragma once

#include <array>
#include <filesystem>
#include <memory>
#include <vector>
#include "absl/status/statusor.h"
#include "lib/process/mutex.h"

namespace drover {

// A permission that an endpoint requires. A key has a set of roles, and an "admin" key has all.
enum Role : uint8_t { kInference = 1, kMonitor = 2, kAdmin = 4 };

// Authorizes requests by API key. Safe on any thread. It stores only SHA-256 digests of the keys,
// and its error messages never quote a key.
class ApiKeyAuth {
 public:
  struct Key {
    std::array<uint8_t, 32> digest;
    int roles;
  };

  // An empty path gives no keys, which allows every request. A file must contain at least one key.
  static absl::StatusOr<std::vector<Key>> ReadKeys(const std::filesystem::path& file);

  void SetKeys(std::vector<Key> keys);
  bool HasKeys() const;

  // `authorization` is the header's value. The key needs any one of `roles`. The comparison takes
  // constant time.
  absl::Status Admit(std::string_view authorization, int roles) const;
  // An id for the key of a request that was admitted. Empty if the daemon has no keys.
  std::string IdOf(std::string_view authorization) const;
  // Whether IdOf() can still return this.
  bool IsCurrentId(const std::string& id) const;

 private:
  mutable Mutex mutex_;
  std::vector<Key> keys_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace drover
