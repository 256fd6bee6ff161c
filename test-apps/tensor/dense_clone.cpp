#include "tensor/suite.h"

TEST(dense_clone) {
  Tensor matrix = dense(16, 16);
  Tensor copy = clone(matrix);
  assert(copy.values != matrix.values);
  release(copy);
  release(matrix);
}
