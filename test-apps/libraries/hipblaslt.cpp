#include <hipblaslt/hipblaslt.h>

#include "buffer.h"

SITE void multiply(bool fixed) {
  constexpr int n = 128;
  Buffer<uint16_t> a(n * n), b(n * n), c(n * n);
  hipblasLtHandle_t handle;
  hipblasLtMatrixLayout_t layout;
  hipblasLtMatmulDesc_t product;
  hipblasLtMatmulPreference_t preference;
  MUST(hipblasLtCreate(&handle));
  MUST(hipblasLtMatrixLayoutCreate(&layout, HIP_R_16F, n, n, n));
  MUST(hipblasLtMatmulDescCreate(&product, HIPBLAS_COMPUTE_32F, HIP_R_32F));
  MUST(hipblasLtMatmulPreferenceCreate(&preference));

  hipblasLtMatmulHeuristicResult_t best;
  int found = 0;
  float one = 1;
  MUST(hipblasLtMatmulAlgoGetHeuristic(handle, product, layout, layout, layout, layout, preference, 1, &best, &found));
  REQUIRE(found == 1);
  MUST(hipblasLtMatmul(handle, product, &one, a.data, layout, b.data, layout, &one, c.data, layout, c.data, layout,
                       &best.algo, nullptr, 0, nullptr));
  MUST(hipDeviceSynchronize());

  MUST(hipblasLtMatmulPreferenceDestroy(preference));
  MUST(hipblasLtMatmulDescDestroy(product));
  MUST(hipblasLtMatrixLayoutDestroy(layout));
  if (fixed) MUST(hipblasLtDestroy(handle));
}

int main(int argc, char** argv) {
  for (int round = 0; round < 3; ++round) multiply(wants_fix(argc, argv));
}
