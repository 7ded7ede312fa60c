#include "proto/images.h"

#include <charconv>

namespace drover {

std::vector<int32_t> ImageRunIds(std::string_view hash, size_t tokens, int positions) {
  constexpr size_t kDigits = 8;
  std::vector<int32_t> ids(tokens, kRunEndIds + positions);
  for (size_t i = 0; i + 1 < tokens; ++i) {
    const std::string_view digits = hash.substr(i % 8 * kDigits, kDigits);
    uint32_t bits = 0;
    std::from_chars(digits.begin(), digits.end(), bits, 16);
    ids[i] = INT32_MIN + static_cast<int32_t>(bits >> 2);
  }
  return ids;
}

size_t WithoutPartialRun(std::span<const int32_t> ids) {
  size_t size = ids.size();
  while (size > 0 && ids[size - 1] < kRunEndIds) --size;
  return size;
}

int32_t PositionAfter(std::span<const int32_t> ids) {
  int64_t position = 0;
  for (const int32_t id : ids)
    position += !IsImageId(id) ? 1 : EndsImageRun(id) ? id - kRunEndIds : 0;
  return static_cast<int32_t>(position);
}

}  // namespace drover
