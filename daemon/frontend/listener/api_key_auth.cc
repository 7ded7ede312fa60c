#include "daemon/frontend/listener/api_key_auth.h"

#include <openssl/crypto.h>
#include <openssl/sha.h>
#include <algorithm>
#include <optional>
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "config/toml_file.h"
#include "lib/errors/failure.h"
#include "lib/errors/macros.h"

namespace drover {
namespace {

constexpr size_t kShortestKey = 16;

std::array<uint8_t, 32> DigestOf(std::string_view key) {
  std::array<uint8_t, 32> digest{};
  SHA256(reinterpret_cast<const uint8_t*>(key.data()), key.size(), digest.data());
  return digest;
}

// The digest of the key in an Authorization header, or nothing if it has no bearer token.
std::optional<std::array<uint8_t, 32>> BearerDigest(std::string_view authorization) {
  constexpr std::string_view kScheme = "Bearer ";
  if (!absl::StartsWithIgnoreCase(authorization, kScheme)) return std::nullopt;
  return DigestOf(absl::StripAsciiWhitespace(authorization.substr(kScheme.size())));
}

// Parses a comma-separated list of roles. Returns 0 if any name is not a role.
int RolesOf(std::string_view names) {
  int roles = 0;
  for (const std::string_view name : absl::StrSplit(names, ',')) {
    const int role = absl::EqualsIgnoreCase(name, "inference") ? kInference
                     : absl::EqualsIgnoreCase(name, "monitor") ? kMonitor
                     : absl::EqualsIgnoreCase(name, "admin")   ? kInference | kMonitor | kAdmin
                                                               : 0;
    if (role == 0) return 0;
    roles |= role;
  }
  return roles;
}

}  // namespace

absl::StatusOr<std::vector<ApiKeyAuth::Key>> ApiKeyAuth::ReadKeys(
    const std::filesystem::path& file) {
  std::vector<Key> keys;
  if (file.empty()) return keys;
  ASSIGN_OR_RETURN(const std::string text, ReadConfigText(file));
  int number = 0;
  for (const std::string_view line : absl::StrSplit(text, '\n')) {
    ++number;
    const std::vector<std::string_view> words =
        absl::StrSplit(line, absl::ByAnyChar(" \t\r"), absl::SkipEmpty());
    if (words.empty() || words[0].starts_with('#')) continue;
    const bool shaped = words.size() == 2 || (words.size() > 2 && words[2].starts_with('#'));
    if (!shaped || RolesOf(words[0]) == 0) {
      return Failure(Reason::kInvalidArgument, file.string(), ":", number,
                     ": a line is a role (inference, monitor or admin), a space, and the key");
    }
    if (words[1].size() < kShortestKey || !std::ranges::all_of(words[1], absl::ascii_isgraph) ||
        words[1].find_first_of("\"'") != std::string_view::npos) {
      return Failure(Reason::kInvalidArgument, file.string(), ":", number, ": a key is at least ",
                     kShortestKey,
                     " ASCII characters, with no quotes; `openssl rand -hex 24` makes one");
    }
    keys.push_back({DigestOf(words[1]), RolesOf(words[0])});
  }
  if (keys.empty()) return Failure(Reason::kInvalidArgument, file.string(), " has no key");
  return keys;
}

void ApiKeyAuth::SetKeys(std::vector<Key> keys) {
  const MutexLock lock(mutex_);
  keys_ = std::move(keys);
}

bool ApiKeyAuth::HasKeys() const {
  const MutexLock lock(mutex_);
  return !keys_.empty();
}

std::string ApiKeyAuth::IdOf(std::string_view authorization) const {
  const auto digest = HasKeys() ? BearerDigest(authorization) : std::nullopt;
  return digest ? std::string(digest->begin(), digest->end()) : "";
}

bool ApiKeyAuth::IsCurrentId(const std::string& id) const {
  const MutexLock lock(mutex_);
  if (keys_.empty()) return id.empty();
  return std::ranges::any_of(keys_, [&](const Key& key) {
    return (key.roles & kInference) != 0 && id == std::string(key.digest.begin(), key.digest.end());
  });
}

absl::Status ApiKeyAuth::Admit(std::string_view authorization, int roles) const {
  const MutexLock lock(mutex_);
  if (keys_.empty()) return absl::OkStatus();
  const auto digest = BearerDigest(authorization);
  if (!digest) {
    return Failure(Reason::kUnauthenticated,
                   "this daemon needs an API key, as \"Authorization: Bearer KEY\"; for drover, "
                   "set DROVER_API_KEY");
  }
  int has = 0;
  for (const Key& key : keys_)
    has |= key.roles *
           static_cast<int>(CRYPTO_memcmp(digest->data(), key.digest.data(), digest->size()) == 0);
  if (has == 0)
    return Failure(Reason::kUnauthenticated, "that API key is not one of this daemon's");
  if ((has & roles) != 0) return absl::OkStatus();
  return Failure(Reason::kForbidden, "this call needs a key with the role ",
                 (roles & kInference) != 0 ? "inference"
                 : (roles & kMonitor) != 0 ? "monitor"
                                           : "admin");
}

}  // namespace drover
