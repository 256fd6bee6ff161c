#include "tensor/suite.h"

TEST(dense_create) {
  Tensor matrix = dense(16, 16);
  assert(matrix.entries == 256 && !matrix.is_sparse());
  release(matrix);
}
