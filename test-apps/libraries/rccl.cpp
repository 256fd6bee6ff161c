#include <rccl/rccl.h>

#include "buffer.h"

SITE void reduce(bool fixed) {
  Buffer<float> gradients(1024);
  ncclComm_t communicator;
  int device = 0;
  MUST(ncclCommInitAll(&communicator, 1, &device));
  MUST(ncclAllReduce(gradients.data, gradients.data, 1024, ncclFloat, ncclSum, communicator, nullptr));
  MUST(hipDeviceSynchronize());
  if (fixed) MUST(ncclCommDestroy(communicator));
}

int main(int argc, char** argv) {
  for (int round = 0; round < 3; ++round) reduce(wants_fix(argc, argv));
}
