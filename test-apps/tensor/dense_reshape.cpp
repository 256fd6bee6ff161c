#include "tensor/suite.h"

TEST(dense_reshape) {
  Tensor matrix = dense(16, 16);
  Tensor wide = reshape(matrix, 8, 32);
  assert(wide.values == matrix.values && wide.columns == 32);
  release(matrix);
}
