#include "tensor/suite.h"

TEST(sparse_create) {
  Tensor input = sparse(32, 32, 100);
  assert(input.is_sparse() && input.entries == 100);
  release(input);
}
