#include "tensor/suite.h"

TEST(dense_clone_slice) {
  Tensor matrix = dense(16, 16);
  Tensor rows = clone(slice(matrix, 8, 8));
  release(matrix);
  assert(rows.entries == 128);
  release(rows);
}
