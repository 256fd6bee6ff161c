// Level views of mipmapped arrays (AMD's bug ROCM-26107): before HIP 7.15, each view keeps the whole
// chain in VRAM after the array is freed. The fixed forms free the views first.
#include <vector>

#include "shapes.h"

using Levels = std::vector<unsigned>;
constexpr hipExtent EXTENT = {256, 256, 0};
constexpr unsigned LEVELS = 5, CYCLES = 50;

SITE hipMipmappedArray_t make_mipmap(const hipChannelFormatDesc& texel) {
  hipMipmappedArray_t mipmap;
  MUST(hipMallocMipmappedArray(&mipmap, &texel, EXTENT, LEVELS, 0));
  return mipmap;
}

SITE hipArray_t take_view(hipMipmappedArray_t mipmap, unsigned level) {
  hipArray_t view;
  MUST(hipGetMipmappedArrayLevel(&view, mipmap, level));
  return view;
}

SITE void free_mipmap(hipMipmappedArray_t mipmap) { MUST(hipFreeMipmappedArray(mipmap)); }
SITE void free_view(hipArray_t view) { MUST(hipFreeArray(view)); }

SITE void one_cycle(const hipChannelFormatDesc& texel, const Levels& levels, bool free_views) {
  hipMipmappedArray_t mipmap = make_mipmap(texel);
  for (unsigned level : levels) {
    hipArray_t view = take_view(mipmap, level);
    if (free_views) free_view(view);
  }
  free_mipmap(mipmap);
}

SITE void cycles(const hipChannelFormatDesc& texel, const Levels& levels, bool fixed) {
  one_cycle(texel, levels, true);  // Keeps one-time set-up out of the measurement.
  long long before = free_device_bytes();
  for (unsigned cycle = 0; cycle < CYCLES; ++cycle) one_cycle(texel, levels, fixed);
  print_figure("drift", before - free_device_bytes());
}

static void whole_array(bool fixed) {
  hipMipmappedArray_t mipmap = make_mipmap(FLOAT);
  hipArray_t views[] = {take_view(mipmap, 0), take_view(mipmap, 1)};
  if (!fixed) return;
  for (hipArray_t view : views) free_view(view);
  free_mipmap(mipmap);
}

// Right before 7.15, and a second release from then on.
SITE void view_after_parent(bool) {
  hipMipmappedArray_t mipmap = make_mipmap(FLOAT);
  hipArray_t view = take_view(mipmap, 0);
  free_mipmap(mipmap);
  print_figure("status", hipFreeArray(view));
}

static void refused(bool) {
  // A stale value in the output must not be taken for a handle.
  auto mipmap = reinterpret_cast<hipMipmappedArray_t>(0x1000);
  print_figure("status", hipMallocMipmappedArray(&mipmap, &FLOAT, EXTENT, LEVELS, 0));
}

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"level0", [](bool fixed) { cycles(FLOAT, {0}, fixed); }},
                       {"level0_float4", [](bool fixed) { cycles(FLOAT4, {0}, fixed); }},
                       {"all_levels", [](bool fixed) { cycles(FLOAT, {0, 1, 2, 3, 4}, fixed); }},
                       {"level0_twice", [](bool fixed) { cycles(FLOAT, {0, 0}, fixed); }},
                       {"whole_array", whole_array},
                       {"view_after_parent", view_after_parent},
                       {"refused", refused}});
}
