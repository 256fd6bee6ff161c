// usage: pools SCENARIO new|default|current [fixed]. Stream-ordered memory, on HIP 6.
// `new` draws on a new pool by name, `default` on the device's own, and `current` on a new pool that
// hipDeviceSetMemPool has chosen. Each scenario prints the runtime's own figures for the pool.
#include <string>

#include "shapes.h"

static std::string source;
static hipMemPool_t pool;
static hipStream_t stream, other_stream;

static void open_pool() {
  hipMemPoolProps properties = pool_on(0);
  MUST(source == "default" ? hipDeviceGetDefaultMemPool(&pool, 0) : hipMemPoolCreate(&pool, &properties));
  if (source == "current") MUST(hipDeviceSetMemPool(0, pool));
}

static uint64_t attribute(hipMemPoolAttr name) {
  uint64_t value = 0;
  MUST(hipMemPoolGetAttribute(pool, name, &value));
  return value;
}

static void set_attribute(hipMemPoolAttr name, uint64_t value) { MUST(hipMemPoolSetAttribute(pool, name, &value)); }

SITE void close_pool() {
  print_figure("used", attribute(hipMemPoolAttrUsedMemCurrent));
  print_figure("high_water", attribute(hipMemPoolAttrUsedMemHigh));
  print_figure("reserved", attribute(hipMemPoolAttrReservedMemCurrent));
  if (source != "default") MUST(hipMemPoolDestroy(pool));
}

// Two sites that differ only by name.
#define TAKER(name)                                                                                            \
  SITE void* name(size_t bytes, hipStream_t on) {                                                              \
    void* block;                                                                                               \
    MUST(source == "new" ? hipMallocFromPoolAsync(&block, bytes, pool, on) : hipMallocAsync(&block, bytes, on)); \
    return block;                                                                                              \
  }
TAKER(take)
TAKER(take_again)

static void start_kernel() {
  nullgpu_hold_kernels(1);
  MUST(launch_kernel(stream));
}

static void finish_kernel() {
  nullgpu_hold_kernels(0);
  MUST(hipStreamSynchronize(stream));
}

static void never_freed(bool fixed) {
  void* block = take(256 * MiB, stream);
  if (fixed) MUST(hipFreeAsync(block, stream));
  close_pool();
}

static void free_after_destroy(bool trim) {
  if (trim) set_attribute(hipMemPoolAttrReleaseThreshold, 128 * MiB);
  void *large = take(32 * MiB, stream), *small = take(4 * KiB, stream);
  start_kernel();
  MUST(hipFreeAsync(large, stream));
  if (trim) MUST(hipMemPoolTrimTo(pool, 0));
  print_figure("reserved_during_kernel", attribute(hipMemPoolAttrReservedMemCurrent));
  finish_kernel();
  if (trim) MUST(hipMemPoolTrimTo(pool, 0));
  close_pool();
  MUST(hipFreeAsync(small, stream));
}

static void reserve_kept(bool) {
  set_attribute(hipMemPoolAttrReleaseThreshold, 128 * MiB);
  MUST(hipFreeAsync(take(32 * MiB, stream), stream));
  MUST(hipStreamSynchronize(stream));
  close_pool();
}

// Frees a block behind a running kernel, then asks for its like.
static void reuse(hipStream_t on, bool opportunistic, bool kernel_done, bool fixed) {
  set_attribute(hipMemPoolAttrReleaseThreshold, 128 * MiB);
  set_attribute(hipMemPoolReuseAllowOpportunistic, opportunistic);
  void* first = take(8 * MiB, stream);
  start_kernel();
  MUST(hipFreeAsync(first, stream));
  if (kernel_done) finish_kernel();
  void* second = take_again(8 * MiB, on);
  print_figure("same_address", first == second);
  finish_kernel();
  if (fixed) MUST(hipFreeAsync(second, on));
  close_pool();
}

static void high_water_reset(bool fixed) {
  MUST(hipFreeAsync(take(32 * MiB, stream), stream));
  MUST(hipStreamSynchronize(stream));
  set_attribute(hipMemPoolAttrUsedMemHigh, 0);
  void* block = take_again(8 * MiB, stream);
  if (fixed) MUST(hipFreeAsync(block, stream));
  close_pool();
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  REQUIRE(argc > 2 && nullgpu_hold_kernels);
  source = argv[2];
  for (hipStream_t* each : {&stream, &other_stream}) {
    MUST(hipStreamCreateWithFlags(each, hipStreamNonBlocking));
    MUST(launch_kernel(*each));  // The runtime waits for kernels of its own the first time.
  }
  MUST(hipDeviceSynchronize());
  open_pool();
  int status = run_scenario(
      argc, argv,
      {{"never_freed", never_freed},
       {"free_after_destroy", [](bool) { free_after_destroy(false); }},
       {"trimmed", [](bool) { free_after_destroy(true); }},
       {"reserve_kept", reserve_kept},
       {"same_stream", [](bool fixed) { reuse(stream, false, false, fixed); }},
       {"other_stream_not_allowed", [](bool fixed) { reuse(other_stream, false, true, fixed); }},
       {"other_stream_too_early", [](bool fixed) { reuse(other_stream, true, false, fixed); }},
       {"other_stream", [](bool fixed) { reuse(other_stream, true, true, fixed); }},
       {"high_water_reset", high_water_reset}});
  for (hipStream_t each : {stream, other_stream}) MUST(hipStreamDestroy(each));
  return status;
}
