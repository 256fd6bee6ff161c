#include "buffer.h"

#include <hiprand/hiprand.h>

SITE void sample(bool fixed) {
  constexpr size_t count = 1024;
  Buffer<float> uniform(count);
  Buffer<unsigned> poisson(count);
  hiprandGenerator_t generator;
  MUST(hiprandCreateGenerator(&generator, HIPRAND_RNG_PSEUDO_MT19937));
  MUST(hiprandGenerateUniform(generator, uniform.data, count));
  MUST(hiprandGeneratePoisson(generator, poisson.data, count, 10.0));
  MUST(hipDeviceSynchronize());
  if (fixed) MUST(hiprandDestroyGenerator(generator));
}

int main(int argc, char** argv) {
  for (int round = 0; round < 3; ++round) sample(wants_fix(argc, argv));
}
