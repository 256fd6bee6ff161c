#include "tensor/suite.h"

TEST(assemble_owned) {
  Tensor input = sparse(32, 32, 100);
  Tensor built = assemble(32, 32, input.entries, input.values, input.positions, settings.mode);
  assert((built.values != input.values) == settings.copies());
  if (settings.copies()) release(built);
  release(input);
}
