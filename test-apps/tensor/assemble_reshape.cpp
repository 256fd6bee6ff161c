#include "tensor/suite.h"

TEST(assemble_reshape) {
  Tensor input = sparse(32, 32, 100);
  Tensor built = assemble(32, 32, input.entries, input.values, input.positions, settings.mode);
  Tensor wide = reshape(built, 16, 64);  // forgotten
  assert(wide.values != input.values);
  if (settings.fixed) release(wide);
  if (settings.copies()) release(built);
  release(input);
}
