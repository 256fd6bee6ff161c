#include "tensor/suite.h"

TEST(sparse_reshape_owned) {
  Tensor input = sparse(32, 32, 100);
  Tensor wide = reshape(input, 16, 64);
  release(input);
  assert(wide.entries == 100);
  release(wide);
}
