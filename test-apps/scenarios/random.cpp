// usage: random SEED [fixed]. A random sequence of calls on two devices, in which a few releases are
// forgotten. The fixed form makes the same calls and forgets none.
#include <algorithm>
#include <deque>
#include <functional>
#include <random>
#include <vector>

#include "shapes.h"

// The releases still due for one resource and its children, in an order that the runtime allows.
using Releases = std::deque<std::function<hipError_t()>>;

static std::mt19937 dice;
static bool hip6;

static size_t below(size_t limit) { return dice() % limit; }
static size_t some_bytes() { return 1 + below(below(2) ? 8 * KiB : 8 * MiB); }

static Releases shuffled(Releases releases) {
  std::shuffle(releases.begin(), releases.end(), dice);
  return releases;
}

static Releases block() {
  void* made;
  size_t pitch;
  MUST(below(2) ? hipMalloc(&made, some_bytes()) : hipMallocPitch(&made, &pitch, 1 + below(5000), 1 + below(500)));
  return {[=] { return hipFree(made); }};
}

static Releases pinned() {
  void* made;
  MUST(hipHostMalloc(&made, 1 + below(64 * KiB), 0));
  return {[=] { return hipHostFree(made); }};
}

static Releases event() {
  hipEvent_t made;
  MUST(hipEventCreate(&made));
  return {[=] { return hipEventDestroy(made); }};
}

static Releases array_with_textures() {
  hipArray_t array;
  size_t side = 16 << below(7);
  MUST(hipMallocArray(&array, &FLOAT, side, side));
  Releases releases;
  for (size_t left = below(3); left > 0; --left) {
    hipResourceDesc resource = resource_of(array);
    hipResourceViewDesc view = float_view(side, side);
    hipTextureObject_t texture;
    // HIP 5.2 corrupts its own heap when it destroys a texture that has no view description.
    MUST(hipCreateTextureObject(&texture, &resource, &zeroed<hipTextureDesc>(), hip6 && below(2) ? nullptr : &view));
    releases.push_back([=] { return hipDestroyTextureObject(texture); });
  }
  releases.push_back([=] { return hipFreeArray(array); });
  return shuffled(releases);
}

static Releases mipmap_with_views() {
  hipMipmappedArray_t mipmap;
  size_t side = 16 << below(6);
  MUST(hipMallocMipmappedArray(&mipmap, &FLOAT4, {side, side, 0}, 4, 0));
  Releases releases = {[=] { return hipFreeMipmappedArray(mipmap); }};
  for (size_t left = below(4); left > 0; --left) {
    hipArray_t view;
    MUST(hipGetMipmappedArrayLevel(&view, mipmap, below(4)));
    releases.push_back([=] { return hipFreeArray(view); });
  }
  return shuffled(releases);
}

static std::vector<hipMemPool_t> live_pools;

static Releases pool_with_blocks() {
  int device;
  MUST(hipGetDevice(&device));
  hipMemPoolProps properties = pool_on(device);
  hipMemPool_t pool;
  MUST(hipMemPoolCreate(&pool, &properties));
  live_pools.push_back(pool);
  Releases releases = {[=] {
    live_pools.erase(std::find(live_pools.begin(), live_pools.end(), pool));
    return hipMemPoolDestroy(pool);
  }};
  for (size_t left = below(3); left > 0; --left) {
    void* made;
    MUST(below(2) ? hipMallocFromPoolAsync(&made, some_bytes(), pool, nullptr)
                  : hipMallocAsync(&made, some_bytes(), nullptr));
    releases.push_back([=] { return hipFree(made); });
  }
  return shuffled(releases);
}

static Releases virtual_memory() {
  size_t bytes = (1 + below(4)) * 2 * MiB;
  hipMemGenericAllocationHandle_t handle;
  void* range;
  MUST(hipMemCreate(&handle, bytes, Hip6AllocationProp().get(), 0));
  MUST(hipMemAddressReserve(&range, bytes, 0, nullptr, 0));
  MUST(hipMemMap(range, bytes, 0, handle, 0));
  // The driver learns of a mapping only when it is given access.
  hipMemAccessDesc access = {{hipMemLocationTypeDevice, 0}, hipMemAccessFlagsProtReadWrite};
  MUST(hipMemSetAccess(range, bytes, &access, 1));
  auto unmap = [=] {
    MUST(hipMemUnmap(range, bytes));
    return hipMemAddressFree(range, bytes);
  };
  return shuffled({unmap, [=] { return hipMemRelease(handle); }});
}

static void trim_pools() {
  for (int device = 0; device < 2; ++device) {
    MUST(hipSetDevice(device));
    MUST(hipDeviceSynchronize());
    MUST(hipDeviceGetDefaultMemPool(&live_pools.emplace_back(), device));
  }
  for (hipMemPool_t pool : live_pools) MUST(hipMemPoolTrimTo(pool, 0));
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  REQUIRE(argc > 1);
  dice.seed(std::atoi(argv[1]));
  hip6 = hip_major() >= 6;
  std::vector<Releases (*)()> makers = {block, pinned, event, array_with_textures};
  if (hip6) makers.insert(makers.end(), {mipmap_with_views, pool_with_blocks, virtual_memory});

  constexpr int RESOURCES = 40, RELEASES_PER_SLIP = 50;
  std::vector<Releases> live;
  int forgotten = 0;
  for (int made = 0; made < RESOURCES || !live.empty();) {
    if (made < RESOURCES && (live.empty() || below(2))) {
      MUST(hipSetDevice(below(2)));
      live.push_back(makers[below(makers.size())]());
      ++made;
      continue;
    }
    auto chosen = live.begin() + below(live.size());
    if (below(RELEASES_PER_SLIP) == 0 && !wants_fix(argc, argv)) ++forgotten;
    else MUST(chosen->front()());
    chosen->pop_front();
    if (chosen->empty()) live.erase(chosen);
  }
  if (hip6) trim_pools();
  print_figure("forgotten", forgotten);
}
