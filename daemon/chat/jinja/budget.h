// A template comes from a downloaded file and is untrusted, so every resource it uses is bounded.
#pragma once

#include <cstddef>
#include <cstdint>

namespace drover::jinja {

inline constexpr size_t kMaxSourceBytes = size_t{1} << 20;
inline constexpr size_t kMaxTextBytes = size_t{32} << 20;
inline constexpr int kMaxValueDepth = 128;
inline constexpr int kMaxNesting = 400;

// Limits the steps and memory of the render on this thread, for as long as the object exists.
// Without a Budget, nothing is counted.
class Budget {
 public:
  // The limits grow with the size of the input.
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

// Counts one level of recursion for as long as it exists. Throws Error beyond kMaxNesting.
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
