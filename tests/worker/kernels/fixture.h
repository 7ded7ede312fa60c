// Runs single nodes through the kernels, once for each target that this CPU has.
#pragma once

#include <ggml-cpp.h>
#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <random>
#include <thread>
#include <vector>

#include "absl/strings/str_replace.h"
#include "worker/kernels/operations.h"
#include "worker/kernels/target.h"
#include "worker/kernels/tensor.h"

namespace drover::kernels {

using Values = std::vector<float>;

class KernelTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override { ASSERT_TRUE(UseTarget(GetParam()).ok()); }

  ggml_context* context() const { return context_.get(); }

  // From `low` to `high`, both included.
  int Draw(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  Values Noise(size_t count, float spread = 1) {
    Values values(count);
    for (float& value : values) value = std::normal_distribution<float>(0, spread)(random_);
    return values;
  }

  // Gives a tensor memory of exactly its size, so that ASan sees a read past its end.
  ggml_tensor* Allocate(ggml_tensor* tensor) {
    if (tensor->data == nullptr)
      tensor->data = memory_.emplace_back(ggml_nbytes(tensor), 0xFF).data();
    return tensor;
  }

  ggml_tensor* Tensor(ggml_type type, std::array<int64_t, 4> shape, const Values& values) {
    ggml_tensor* tensor = Allocate(ggml_new_tensor(context(), type, 4, shape.data()));
    ggml_quantize_chunk(type, values.data(), tensor->data, 0, ggml_nrows(tensor), shape[0],
                        nullptr);
    return tensor;
  }

  ggml_tensor* RandomTensor(ggml_type type, std::array<int64_t, 4> shape, float spread = 1) {
    return Tensor(type, shape, Noise(shape[0] * shape[1] * shape[2] * shape[3], spread));
  }

  template <typename T>
  ggml_tensor* Indices(const std::vector<T>& values, int64_t rows = 1) {
    const ggml_type type = sizeof(T) == 8 ? GGML_TYPE_I64 : GGML_TYPE_I32;
    ggml_tensor* tensor =
        Allocate(ggml_new_tensor_2d(context(), type, std::ssize(values) / rows, rows));
    std::ranges::copy(values, static_cast<T*>(tensor->data));
    return tensor;
  }

  // As ggml converts it.
  static Values RowOf(const ggml_tensor* tensor, RowIndex at) {
    Values values(tensor->ne[0]);
    if (tensor->type == GGML_TYPE_F32) {
      std::copy_n(Row<float>(*tensor, at), values.size(), values.begin());
    } else {
      ggml_get_type_traits(tensor->type)->to_float(Row(*tensor, at), values.data(), tensor->ne[0]);
    }
    return values;
  }

  ggml_tensor* Compute(ggml_tensor* node, int threads = 1) {
    const Kernel kernel = FindKernel(*Allocate(node));
    if (kernel == nullptr)
      throw std::runtime_error(std::string("no kernel for ") + ggml_op_desc(node));
    Workspace workspace(threads);
    std::atomic<bool> done = false;
    std::vector<std::jthread> helpers;
    for (int thread = 1; thread < threads; ++thread)
      helpers.emplace_back([&, thread] { workspace.team.Help(thread, done); });
    kernel(*node, workspace);
    workspace.team.Dismiss(done);
    return node;
  }

  // Compares each row with `expected(RowIndex)`, within `tolerance` times the larger of 1 and the
  // value. It stops at the first difference.
  template <typename Function>
  static void ExpectRows(const ggml_tensor* tensor, double tolerance, Function expected) {
    for (size_t row = 0; row < RowCount(*tensor); ++row) {
      const Values got = RowOf(tensor, NthRow(*tensor, row));
      const auto wanted = expected(NthRow(*tensor, row));
      ASSERT_EQ(got.size(), wanted.size());
      for (size_t i = 0; i < got.size(); ++i) {
        if (got[i] == wanted[i]) continue;
        ASSERT_NEAR(got[i], wanted[i], tolerance * std::max<double>(1, std::abs(wanted[i])))
            << "value " << i << " of row " << row << " of " << testing::PrintToString(tensor->ne);
      }
    }
  }

 private:
  std::mt19937 random_{1};
  ggml_context_ptr context_{ggml_init({4 << 20, nullptr, /*no_alloc=*/true})};
  std::vector<std::vector<uint8_t>> memory_;
};

#define DROVER_TEST_EVERY_TARGET(suite)                                           \
  INSTANTIATE_TEST_SUITE_P(On, suite, testing::ValuesIn(SupportedTargets()),      \
                           [](const testing::TestParamInfo<std::string>& one) {   \
                             return absl::StrReplaceAll(one.param, {{"-", "_"}}); \
                           })

}  // namespace drover::kernels
