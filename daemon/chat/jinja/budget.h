// A template comes from a downloaded file, so everything that it can use is bounded.
#pragma once

#include <cstddef>
#include <cstdint>

namespace drover::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxTextBytes = size_t{32} << 20;
inline constexpr int kMaxValueDepth = 128;
inline constexpr int kMaxNesting = 400;

// While it lives, limits the work of this thread's render. Without one, nothing is counted.
class Budget {
 public:
  // Larger input earns more.
  explicit Budget(size_t input_bytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  // Each throws Error when the budget is spent.
  static void Step();
  static void Allocate(size_t bytes);
  static void Scan(size_t bytes);

 private:
  size_t steps_;
  size_t bytes_;
};

// Counts one level of recursion while it lives.
class Nested {
 public:
  explicit Nested(int& depth, int line);
  Nested(const Nested&) = delete;
  Nested& operator=(const Nested&) = delete;
  ~Nested() { --depth_; }

 private:
  int& depth_;
};

}  // namespace drover::jinja
