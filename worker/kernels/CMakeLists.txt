drover_library(drover_kernels
  SOURCES attention.cc float_matmul.cc graph_hook.cc operations.cc product.cc quantized_matmul.cc
          rope.cc row_arithmetic.cc row_copy.cc target.cc team.cc
  PUBLIC absl::check absl::function_ref absl::inlined_vector absl::statusor
         absl::strings ggml::ggml-base hwy::hwy)

# Highway compiles a file once for each target by including it again, which a unity build would
# break. The targets are those in target.cc.
set_target_properties(drover_kernels PROPERTIES UNITY_BUILD OFF DISABLE_PRECOMPILE_HEADERS ON)
set(targets HWY_AVX2 HWY_SSE2 HWY_NEON HWY_NEON_WITHOUT_AES)
if(DROVER_SANITIZE)
  # Instrumenting unrolled vector code takes minutes for each target, and most of that is UBSan's.
  target_compile_options(drover_kernels PRIVATE -fno-sanitize=undefined -fno-sanitize-address-use-after-scope -g0)
else()
  list(APPEND targets HWY_AVX3_DL HWY_AVX3 HWY_SSE4)
endif()
list(JOIN targets "|" targets)
target_compile_definitions(drover_kernels PRIVATE "HWY_DISABLED_TARGETS=~(${targets})" HWY_COMPILE_ALL_ATTAINABLE)
# A multiply and an add must not be fused into an FMA in one code path and left apart in another.
# Unoptimized vector code is too slow even for tests, so sanitized builds optimize it too.
target_compile_options(drover_kernels PRIVATE -ffp-contract=off -O2 -U_GLIBCXX_ASSERTIONS)
