#include "tensor/suite.h"

TEST(sparse_reshape_loop) {
  Tensor input = sparse(32, 32, 100);
  for (int rows = 1; rows <= 16; rows *= 2) {
    Tensor shaped = reshape(input, rows, 1024 / rows);  // forgotten
    assert(shaped.entries == 100);
    if (settings.fixed) release(shaped);
  }
  release(input);
}
