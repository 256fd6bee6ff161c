#include "tensor/suite.h"

TEST(sparse_clone) {
  Tensor input = sparse(32, 32, 100);
  Tensor copy = clone(input);
  assert(copy.positions != input.positions);
  release(copy);
  release(input);
}
