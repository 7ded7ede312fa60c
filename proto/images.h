// What the daemon and a worker must agree on about images.
//
// In a prompt's ids, an image is one or more *runs* of negative ids, one id for each of its tokens.
// The ids of a run hold a hash of the image, and its last id holds the number of positions that it
// takes. So whatever compares prompts tells images apart, and needs nothing but the ids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace drover {

inline constexpr int kMaxImages = 64;  // In one request.
inline constexpr size_t kMaxImageBytes = size_t{24} << 20;
inline constexpr int64_t kMaxImagePixels = int64_t{64} << 20;
inline constexpr int kMaxImageAspect = 200;

// Values for the `size` of wire::DecodeImage.
inline constexpr int kLowDetailImageSize = 512;
inline constexpr int kDefaultImageSize = 1024;  // For a model that has none of its own.
inline constexpr int kMinImageSize = 64;
inline constexpr int kMaxImageSize = 4096;

// The RAM for a vision model's caches in the worker.
inline constexpr size_t kImageIdsCacheBytes = size_t{4} << 20;
inline constexpr size_t kPixelCacheBytes = size_t{32} << 20;
inline constexpr size_t kEmbeddingCacheBytes = size_t{64} << 20;

// The `mmproj` of a model that is served for text only.
inline constexpr std::string_view kNoProjector = "off";

// A shorter run would hold too few bits of the hash. This many hold 120.
inline constexpr size_t kShortestImageRun = 5;

inline constexpr int32_t kRunEndIds = INT32_MIN / 2;  // The ids that end a run start here.
constexpr bool IsImageId(int32_t id) { return id < kRunEndIds / 2; }
constexpr bool EndsImageRun(int32_t id) { return IsImageId(id) && id >= kRunEndIds; }

// The ids of a run. `hash` has at least 64 hexadecimal digits.
std::vector<int32_t> ImageRunIds(std::string_view hash, size_t tokens, int positions);

// The size of `ids` without a run that is cut off at its end. A run can only be reused whole: a
// part of it does not identify the image, its tokens may attend to each other in both directions,
// and with M-RoPE they share a position, so the KV cache cannot be cut between them.
size_t WithoutPartialRun(std::span<const int32_t> ids);

// The position that follows the last text token or whole run in `ids`. With M-RoPE, a run takes
// fewer positions than it has tokens.
int32_t PositionAfter(std::span<const int32_t> ids);

}  // namespace drover
