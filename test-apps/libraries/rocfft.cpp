#include <rocfft/rocfft.h>

#include "buffer.h"

SITE void transform(bool fixed) {
  size_t lengths[] = {64, 128};
  Buffer<float> signal(2 * 64 * 128);
  rocfft_plan plan;
  MUST(rocfft_plan_create(&plan, rocfft_placement_inplace, rocfft_transform_type_complex_forward,
                          rocfft_precision_single, 2, lengths, 1, nullptr));
  MUST(rocfft_execute(plan, reinterpret_cast<void**>(&signal.data), nullptr, nullptr));
  MUST(hipDeviceSynchronize());
  if (fixed) MUST(rocfft_plan_destroy(plan));
}

int main(int argc, char** argv) {
  MUST(rocfft_setup());
  for (int round = 0; round < 3; ++round) transform(wants_fix(argc, argv));
  MUST(rocfft_cleanup());
}
