#include "tensor/suite.h"

TEST(dense_reshape_twice) {
  Tensor matrix = dense(16, 16);
  Tensor back = reshape(reshape(matrix, 2, 128), 16, 16);
  assert(back.values == matrix.values);
  release(matrix);
}
