drover_library(drover_kernels
  SOURCES attention.cc float_matmul.cc graph_hook.cc operations.cc product.cc quantized_matmul.cc
          rope.cc row_arithmetic.cc row_copy.cc target.cc team.cc
  PUBLIC absl::check absl::function_ref absl::inlined_vector absl::node_hash_map absl::statusor
         absl::strings ggml::ggml-base hwy::hwy)

# Highway compiles a file once for each target by including it again, which a unity build would
# break. The targets are those in target.cc.
set_target_properties(drover_kernels PROPERTIES UNITY_BUILD OFF DISABLE_PRECOMPILE_HEADERS ON)
target_compile_definitions(drover_kernels PRIVATE
  "HWY_DISABLED_TARGETS=~(HWY_AVX3_DL|HWY_AVX3|HWY_AVX2|HWY_SSE4|HWY_SSE2|HWY_NEON|HWY_NEON_WITHOUT_AES)"
  HWY_COMPILE_ALL_ATTAINABLE)
# A multiplication and an addition must not be fused in one code path and left apart in another.
# Unoptimized vector code is too slow even for tests, so sanitized builds optimize it too.
target_compile_options(drover_kernels PRIVATE -ffp-contract=off -O2 -U_GLIBCXX_ASSERTIONS)
