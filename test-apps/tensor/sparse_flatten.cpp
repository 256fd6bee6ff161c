#include "tensor/suite.h"

TEST(sparse_flatten) {
  Tensor input = sparse(32, 32, 100);
  Tensor flat = reshape(input, 1, 1024);  // forgotten
  assert(flat.rows == 1);
  if (settings.fixed) release(flat);
  release(input);
}
