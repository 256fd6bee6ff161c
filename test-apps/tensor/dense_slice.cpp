#include "tensor/suite.h"

TEST(dense_slice) {
  Tensor matrix = dense(16, 16);
  assert(slice(matrix, 4, 2).values == matrix.values + 64);
  release(matrix);
}
