// A library with a probe's note, whose type has the number of a build id's. patchelf moves the
// build id behind it, as in PyTorch's wheels.
#include "common/app.h"

__asm__(
    ".pushsection .note.stapsdt,\"\",@note\n.balign 4\n.long 8, 24, 3\n.asciz \"stapsdt\"\n"
    ".quad 1, 2, 3\n.popsection");

SITE void make_cache() {
  void* block = nullptr;
  MUST(hipMalloc(&block, 4 * KiB));
}
