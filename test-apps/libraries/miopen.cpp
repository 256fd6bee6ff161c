#include <miopen/miopen.h>

#include "buffer.h"

SITE void activate(bool fixed) {
  Buffer<float> input(8 * 16 * 16), output(8 * 16 * 16);
  miopenHandle_t handle;
  miopenTensorDescriptor_t shape;
  miopenActivationDescriptor_t relu;
  float one = 1, zero = 0;
  MUST(miopenCreate(&handle));
  MUST(miopenCreateTensorDescriptor(&shape));
  MUST(miopenSet4dTensorDescriptor(shape, miopenFloat, 1, 8, 16, 16));
  MUST(miopenCreateActivationDescriptor(&relu));
  MUST(miopenSetActivationDescriptor(relu, miopenActivationRELU, 1, 1, 1));
  MUST(miopenActivationForward(handle, relu, &one, shape, input.data, &zero, shape, output.data));
  MUST(hipDeviceSynchronize());
  MUST(miopenDestroyActivationDescriptor(relu));
  MUST(miopenDestroyTensorDescriptor(shape));
  if (fixed) MUST(miopenDestroy(handle));
}

int main(int argc, char** argv) {
  for (int round = 0; round < 3; ++round) activate(wants_fix(argc, argv));
}
