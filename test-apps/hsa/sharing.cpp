// A producer shares a new block in each step, and frees it once the consumer has mapped it. The fixed
// consumer closes each mapping when the next comes. The producer prints the VRAM that it cannot get back.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "vram/agents.h"

constexpr size_t BYTES = 8 * MiB;

struct Plan {
  int steps;
  bool through_hsa, closes_at_end;
  useconds_t idles;
};

union Name {
  hipIpcMemHandle_t hip;
  hsa_amd_ipc_memory_t hsa;
};

static int channel;

static void tell(const Name& name = {}) { REQUIRE(write(channel, &name, sizeof name) == sizeof name); }

static Name hear() {
  Name name;
  REQUIRE(read(channel, &name, sizeof name) == sizeof name);
  return name;
}

SITE void* make_batch() {
  void* block;
  MUST(hipMalloc(&block, BYTES));
  return block;
}

SITE void drop_batch(void* block) { MUST(hipFree(block)); }

SITE void* map_batch(const Name& name, bool through_hsa) {
  void* mapping;
  unsigned lazy_peer_access = hip_major() >= 6 ? 1 : hipIpcMemLazyEnablePeerAccess;  // 0 in the headers of 5.2
  if (through_hsa)
    MUST(hsa_amd_ipc_memory_attach(&name.hsa, BYTES, 0, nullptr, &mapping));
  else
    MUST(hipIpcOpenMemHandle(&mapping, name.hip, lazy_peer_access));
  return mapping;
}

static void produce(Plan plan) {
  drop_batch(make_batch());
  long long free_before = free_device_bytes();
  for (int step = 0; step < plan.steps; ++step) {
    void* block = make_batch();
    Name name{};
    // As UCX does, with a block of HIP's.
    if (plan.through_hsa)
      MUST(hsa_amd_ipc_memory_create(block, BYTES, &name.hsa));
    else
      MUST(hipIpcGetMemHandle(&name.hip, block));
    tell(name);
    hear();
    drop_batch(block);
  }
  print_figure("pinned", free_before - free_device_bytes());
  tell();
}

static void consume(Plan plan, bool fixed) {
  std::vector<void*> cache;
  auto close_all = [&] {
    for (void* mapping : cache) MUST(plan.through_hsa ? int(hsa_amd_ipc_memory_detach(mapping)) : hipIpcCloseMemHandle(mapping));
    cache.clear();
  };
  if (plan.through_hsa) MUST(hsa_init());
  for (int step = 0; step < plan.steps; ++step) {
    Name name = hear();
    if (fixed) close_all();
    cache.push_back(map_batch(name, plan.through_hsa));
    tell();
  }
  hear();
  if (!fixed) usleep(plan.idles);
  if (fixed || plan.closes_at_end) close_all();
}

static void run(Plan plan, bool fixed) {
  int ends[2], status;
  REQUIRE(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
  pid_t child = fork();  // before either process starts HIP
  channel = ends[child == 0];
  close(ends[child != 0]);
  if (child == 0) return consume(plan, fixed);
  produce(plan);
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
}

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"cache", [](bool fixed) { run({12, false, true, 0}, fixed); }},
                       {"long_cache", [](bool fixed) { run({300, false, true, 0}, fixed); }},
                       {"never_closed", [](bool fixed) { run({12, false, false, 0}, fixed); }},
                       {"hsa_cache", [](bool fixed) { run({12, true, true, 0}, fixed); }},
                       {"idle", [](bool fixed) { run({1, false, true, 1'200'000}, fixed); }}});
}
