// Not part of the suite: right when `assemble` copies, and a double free when it borrows.
#include "tensor/suite.h"

TEST(free_borrowed) {
  Tensor input = sparse(32, 32, 100);
  Tensor built = assemble(32, 32, input.entries, input.values, input.positions, settings.mode);
  release(built);
  release(input);
}
