#include <rocblas/rocblas.h>

#include "buffer.h"

SITE void multiply(bool fixed) {
  constexpr int n = 256;
  Buffer<float> a(n * n), b(n * n), c(n * n);
  float one = 1, norm;
  rocblas_handle handle;
  MUST(rocblas_create_handle(&handle));
  MUST(rocblas_sgemm(handle, rocblas_operation_none, rocblas_operation_none, n, n, n, &one, a.data, n, b.data, n, &one,
                     c.data, n));
  MUST(rocblas_snrm2(handle, n * n, a.data, 1, &norm));
  if (fixed) MUST(rocblas_destroy_handle(handle));
}

int main(int argc, char** argv) {
  for (int round = 0; round < 3; ++round) multiply(wants_fix(argc, argv));
}
