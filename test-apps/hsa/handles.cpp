// A program that uses HSA itself. Only `beside_hip` and `hip_alone` call HIP.
#include "vram/agents.h"

static hsa_amd_memory_pool_t host_pool() {
  hsa_amd_memory_pool_t first{};
  auto keep = [](hsa_amd_memory_pool_t pool, void* out) {
    *static_cast<hsa_amd_memory_pool_t*>(out) = pool;
    return HSA_STATUS_INFO_BREAK;
  };
  REQUIRE(hsa_amd_agent_iterate_memory_pools(agents().front(), keep, &first) == HSA_STATUS_INFO_BREAK);
  return first;
}

SITE void* take_block(hsa_amd_memory_pool_t pool, size_t bytes) {
  void* block;
  MUST(hsa_amd_memory_pool_allocate(pool, bytes, 0, &block));
  return block;
}

SITE hsa_signal_t make_signal() {
  hsa_signal_t signal;
  MUST(hsa_signal_create(1, 0, nullptr, &signal));
  return signal;
}

SITE hsa_queue_t* make_queue() {
  hsa_queue_t* queue;
  MUST(hsa_queue_create(first_gpu(), 64, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &queue));
  return queue;
}

SITE void lock_range(void* range, size_t bytes) {
  void* for_agents;
  MUST(hsa_amd_memory_lock(range, bytes, nullptr, 0, &for_agents));
}

static void kinds(bool fixed) {
  alignas(4096) static char range[64 * KiB];
  MUST(hsa_init());
  void *on_device = take_block(vram_pool(), 8 * MiB), *on_host = take_block(host_pool(), MiB);
  hsa_signal_t signal = make_signal();
  hsa_queue_t* queue = make_queue();
  lock_range(range, sizeof range);
  if (!fixed) return;
  MUST(hsa_amd_memory_unlock(range));
  MUST(hsa_queue_destroy(queue));
  MUST(hsa_signal_destroy(signal));
  MUST(hsa_amd_memory_pool_free(on_host));
  MUST(hsa_memory_free(on_device));
  MUST(hsa_shut_down());
}

SITE void free_again(void* block) { REQUIRE(hsa_amd_memory_pool_free(block) != HSA_STATUS_SUCCESS); }

static void double_free(bool fixed) {
  MUST(hsa_init());
  void* block = take_block(vram_pool(), 8 * MiB);
  MUST(hsa_amd_memory_pool_free(block));
  if (!fixed) free_again(block);
}

static void too_large(bool) {
  MUST(hsa_init());
  std::vector<void*> blocks;
  for (void* block; hsa_amd_memory_pool_allocate(vram_pool(), 300 * MiB, 0, &block) == HSA_STATUS_SUCCESS;)
    blocks.push_back(block);
  for (void* block : blocks) MUST(hsa_amd_memory_pool_free(block));
}

static void beside_hip(bool fixed) {
  void* of_hip;
  MUST(hipMalloc(&of_hip, 4 * MiB));
  MUST(hipMemset(of_hip, 0, 4 * MiB));
  void* own = take_block(vram_pool(), 8 * MiB);
  MUST(hipFree(of_hip));
  if (fixed) MUST(hsa_amd_memory_pool_free(own));
}

// HIP starts, and makes its own use of HSA, in a call that is not hooked.
static void hip_alone(bool) { free_device_bytes(); }

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"kinds", kinds},
                       {"double_free", double_free},
                       {"too_large", too_large},
                       {"beside_hip", beside_hip},
                       {"hip_alone", hip_alone}});
}
