#include "daemon/frontend/listener/request_id.h"

#include <random>
#include "absl/strings/str_cat.h"

namespace drover {

std::string RequestId(std::string_view given) {
  thread_local std::mt19937_64 random(uint64_t{std::random_device()()} << 32 |
                                      std::random_device()());
  if (given.empty()) return absl::StrCat(absl::Hex(random(), absl::kZeroPad16));
  std::string id;
  for (const char c : given.substr(0, 128)) id += c >= ' ' && c <= '~' ? c : '?';
  return id;
}

}  // namespace drover
