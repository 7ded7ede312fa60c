#include <sys/mman.h>
#include <unistd.h>

#include "lib/process/proc.h"
#include "tests/worker/llama/real_attention.h"
#include "worker/llama/base/pages.h"

namespace drover::test {
namespace {

// Memory that has never been touched.
class FreshPages : public testing::Test {
 protected:
  static constexpr size_t kPages = 64;

  FreshPages() { madvise(all_.data(), all_.size(), MADV_NOHUGEPAGE); }
  ~FreshPages() override { munmap(all_.data(), all_.size()); }

  int ResidentPages() const {
    std::vector<uint8_t> pages(kPages);
    EXPECT_EQ(mincore(all_.data(), all_.size(), pages.data()), 0);
    return static_cast<int>(std::ranges::count_if(pages, [](uint8_t page) { return page & 1; }));
  }

  size_t page_ = sysconf(_SC_PAGESIZE);
  std::span<std::byte> all_{
      static_cast<std::byte*>(
          mmap(nullptr, kPages* page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)),
      kPages * page_};
};

TEST_F(FreshPages, ZeroingFreesTheWholePagesOfARangeAndSparesItsNeighbors) {
  std::ranges::fill(all_, std::byte{1});
  ZeroPages(all_.subspan(5, 10 * page_));
  ZeroPages(all_.subspan(20 * page_ + 1, 3));
  EXPECT_EQ(ResidentPages(), kPages - 9);
  std::vector expected(all_.size(), std::byte{1});
  std::fill_n(&expected[5], 10 * page_, std::byte{0});
  std::fill_n(&expected[20 * page_ + 1], 3, std::byte{0});
  EXPECT_TRUE(std::ranges::equal(all_, expected));
}

TEST_F(FreshPages, ACopyIsCompleteAndLeavesUnusedPagesFree) {
  const std::span from = all_.subspan(7, 30 * page_);
  const std::span to = all_.subspan(32 * page_ + 100, from.size());
  from.front() = from[10 * page_] = from.back() = std::byte{2};
  std::ranges::fill(to, std::byte{1});
  CopyUsedPages(from, to);
  // Three pages of the source, whose copies straddle five.
  EXPECT_EQ(ResidentPages(), 8);
  EXPECT_TRUE(std::ranges::equal(from, to));
}

TEST(KvCache, OnlyWhatIsUsedBecomesResidentEvenIfAWholeSlotIsCopied) {
#ifdef DROVER_SANITIZED
  GTEST_SKIP() << "the sanitizer's own memory grows with each allocation";
#endif
  // Each slot has 256 MiB of keys and values.
  constexpr int kContext = 65536;
  const TempDir dir;
  const std::string path = TestModel{.context = kContext, .width = 512}.Write(dir / "m.gguf");
  for (const char* kernels : {"auto", "off"}) {
    const uint64_t before = ResidentBytes(getpid());
    Loaded model(path, 2, /*parked_bytes=*/0, /*draft=*/false,
                 {.kernels = kernels, .context = kContext});
    for (int id = 0; id < 2; ++id) Must(model->Start(id, Generation(200, 1, id)));
    model.Finish();
    EXPECT_EQ(model.cached[1], 200);
    EXPECT_LT(ResidentBytes(getpid()), before + (100 << 20)) << kernels;
  }
}

TEST(KvCache, AContextIsCutToWhatTheModelWasTrainedFor) {
  const TempDir dir;
  const Loaded model(TestModel{.context = 512}.Write(dir / "m.gguf"), 1, 0, false,
                     {.context = 2048});
  EXPECT_EQ(model->Describe().context(), 512);
}

TEST(KvCache, AModelWithSmallHeadsCannotHaveQ8) {
  const TempDir dir;
  const std::string path = TestModel{.heads = 4}.Write(dir / "m.gguf");
  EXPECT_THAT(
      Loaded::TryLoad(path, 1, 0, false, {.quantized_cache = true}).status().message(),
      testing::AllOf(testing::HasSubstr("cannot have a Q8_0 KV cache"),
                     testing::HasSubstr("block size 32"), testing::HasSubstr("`kv_cache`")));
}

using QuantizedCache = RealAttention;

TEST_F(QuantizedCache, AConversationIsSavedInHalfTheMemory) {
  for (const bool quantized : {false, true}) {
    engine_options.quantized_cache = quantized;
    // Room for all five conversations in Q8_0, and for three in F16.
    Become({}, /*parked_bytes=*/350'000);
    for (int id = 1; id <= 5; ++id) Run(id, Generation(0, 200, id));
    Run(6, Generation(0, 200, 1));
    EXPECT_EQ(model.cached[6], quantized ? 199 : 0);
  }
}

}  // namespace
}  // namespace drover::test
