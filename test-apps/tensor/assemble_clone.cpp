#include "tensor/suite.h"

TEST(assemble_clone) {
  Tensor input = sparse(32, 32, 100);
  Tensor built = assemble(32, 32, input.entries, input.values, input.positions, settings.mode);  // forgotten
  Tensor copy = clone(built);
  assert(copy.values != input.values);
  release(copy);
  if (settings.fixed && settings.copies()) release(built);
  release(input);
}
