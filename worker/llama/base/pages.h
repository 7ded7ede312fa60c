// Fills and copies memory without making its unused pages resident. All the memory must be private
// and anonymous, as malloc's is, so that a page that was never written reads as zeros.
#pragma once

#include <cstddef>
#include <span>

namespace drover {

// Zeroes `bytes`, by returning its whole pages to the kernel where that is possible. They come back
// as small pages, when they are written.
void ZeroPages(std::span<std::byte> bytes);

// Copies `from` to `to`, which has the same size and does not overlap it. Pages of `from` that were
// never used are not read, and their place in `to` gets ZeroPages().
void CopyUsedPages(std::span<const std::byte> from, std::span<std::byte> to);

}  // namespace drover
