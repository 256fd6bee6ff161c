#include "tensor/suite.h"

TEST(sparse_reshape_twice) {
  Tensor input = sparse(32, 32, 100);
  Tensor between = reshape(input, 2, 512);  // forgotten
  Tensor back = reshape(between, 32, 32);
  assert(back.rows == input.rows);
  release(back);
  if (settings.fixed) release(between);
  release(input);
}
