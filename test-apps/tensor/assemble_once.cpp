#include "tensor/suite.h"

TEST(assemble_once) {
  Tensor input = sparse(32, 32, 100);
  Tensor built = assemble(32, 32, input.entries, input.values, input.positions, settings.mode);  // forgotten
  assert(built.is_sparse());
  if (settings.fixed && settings.copies()) release(built);
  release(input);
}
