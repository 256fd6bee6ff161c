#include "tensor/suite.h"

TEST(sparse_reshape) {
  Tensor input = sparse(32, 32, 100);
  Tensor wide = reshape(input, 16, 64);  // forgotten
  assert(wide.columns == 64);
  if (settings.fixed) release(wide);
  release(input);
}
