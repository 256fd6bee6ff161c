#include "tensor/suite.h"

TEST(dense_flatten) {
  Tensor matrix = dense(4, 64);
  assert(reshape(matrix, 1, 256).rows == 1);
  release(matrix);
}
