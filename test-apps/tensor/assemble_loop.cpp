#include "tensor/suite.h"

TEST(assemble_loop) {
  Tensor input = sparse(32, 32, 100);
  for (int step = 0; step < 3; ++step) {
    Tensor built = assemble(32, 32, input.entries, input.values, input.positions, settings.mode);  // forgotten
    assert(built.entries == 100);
    if (settings.fixed && settings.copies()) release(built);
  }
  release(input);
}
