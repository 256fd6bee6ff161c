#include "tensor/suite.h"

TEST(mixed_reshape) {
  const Tensor inputs[] = {dense(32, 32), sparse(32, 32, 100)};
  for (const Tensor& input : inputs) {
    Tensor tall = reshape(input, 64, 16);  // forgotten
    assert(tall.is_sparse() == input.is_sparse());
    if (settings.fixed && tall.is_sparse()) release(tall);
    release(input);
  }
}
