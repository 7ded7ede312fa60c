#include "worker/llama/base/pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "lib/process/fd.h"

namespace drover {
namespace {

size_t PageSize() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

size_t OffsetInPage(const void* address) {
  return reinterpret_cast<uintptr_t>(address) % PageSize();
}

// Whether an entry of /proc/self/pagemap is for a page in RAM (bit 63) or in swap (bit 62).
// mincore() would not tell a page in swap from one that was never used.
bool IsUsedPage(uint64_t entry) { return entry >> 62 != 0; }

// The entry of each page that `bytes` overlaps. Empty if they cannot be read.
std::vector<uint64_t> ReadPageMap(const Fd& map, std::span<const std::byte> bytes) {
  const size_t page = PageSize();
  std::vector<uint64_t> entries((OffsetInPage(bytes.data()) + bytes.size() + page - 1) / page);
  const auto size = static_cast<ssize_t>(entries.size() * sizeof(uint64_t));
  const auto at =
      static_cast<off_t>(reinterpret_cast<uintptr_t>(bytes.data()) / page * sizeof(uint64_t));
  if (pread(map.get(), entries.data(), size, at) != size) entries.clear();
  return entries;
}

// A sandbox may have no page map, or one that calls every page unused, even that of the stack.
bool PageMapWorks(const Fd& map) {
  const std::byte on_stack{1};
  return std::ranges::any_of(ReadPageMap(map, {&on_stack, 1}), IsUsedPage);
}

}  // namespace

void ZeroPages(std::span<std::byte> bytes) {
  const size_t page = PageSize();
  const size_t head = std::min((page - OffsetInPage(bytes.data())) % page, bytes.size());
  size_t whole = (bytes.size() - head) / page * page;
  if (whole > 0) {
    // With huge pages, a slot's first token would take 2 MiB for each layer's keys, and for its
    // values.
    madvise(bytes.data() + head, whole, MADV_NOHUGEPAGE);
    // This fails for locked memory, for example.
    if (madvise(bytes.data() + head, whole, MADV_DONTNEED) != 0) whole = 0;
  }
  std::ranges::fill(bytes.first(head), std::byte{0});
  std::ranges::fill(bytes.subspan(head + whole), std::byte{0});
}

void CopyUsedPages(std::span<const std::byte> from, std::span<std::byte> to) {
  const Fd map(open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC));
  const std::vector<uint64_t> pages =
      PageMapWorks(map) ? ReadPageMap(map, from) : std::vector<uint64_t>();
  size_t done = 0;
  for (auto next = pages.begin(); next != pages.end();) {
    const bool used = IsUsedPage(*next);
    next = std::ranges::find(next, pages.end(), !used, IsUsedPage);
    const size_t end = std::min<size_t>(
        (next - pages.begin()) * PageSize() - OffsetInPage(from.data()), from.size());
    if (used) {
      std::memcpy(to.data() + done, from.data() + done, end - done);
    } else {
      ZeroPages(to.subspan(done, end - done));
    }
    done = end;
  }
  std::ranges::copy(from.subspan(done), to.data() + done);
}

}  // namespace drover
