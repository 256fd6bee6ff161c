// A producer shares a new block in each step, and frees it once the consumer has mapped it. The fixed
// consumer closes each mapping when the next comes. The producer prints the VRAM that it cannot get back.
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <utility>

#include "vram/agents.h"

constexpr size_t BYTES = 8 * MiB;

enum Way { HIP_IPC, HSA_IPC, DESCRIPTOR };

struct Plan {
  int steps;
  Way way;
  bool closes_at_end = true;
  // What the consumer does once the last block is freed. The fixed one closes all first.
  int later_calls = 0;
  useconds_t stalls = 0;
};

union Name {
  hipIpcMemHandle_t hip;
  hsa_amd_ipc_memory_t hsa;
};

// A block or a mapping, or the physical handle and where it is mapped.
struct Batch {
  void* address;
  hipMemGenericAllocationHandle_t physical;
};

static int channel;

// Sends or receives the name, and a descriptor unless it is -1.
static void pass(bool sends, Name& name, int& descriptor) {
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof descriptor)] = {};
  iovec data = {&name, sizeof name};
  msghdr message = {nullptr, 0, &data, 1, control, sends && descriptor < 0 ? 0 : sizeof control, 0};
  cmsghdr* rights = reinterpret_cast<cmsghdr*>(control);
  *rights = {CMSG_LEN(sizeof descriptor), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &descriptor, sizeof descriptor);
  REQUIRE((sends ? sendmsg(channel, &message, 0) : recvmsg(channel, &message, 0)) == sizeof name);
  std::memcpy(&descriptor, CMSG_DATA(rights), sizeof descriptor);
}

static void tell(Name name = {}, int descriptor = -1) { pass(true, name, descriptor); }

static std::pair<Name, int> hear() {
  std::pair<Name, int> heard{{}, -1};
  pass(false, heard.first, heard.second);
  return heard;
}

SITE Batch make_batch(Way way) {
  Batch batch{};
  Hip6AllocationProp properties;
  properties.handle_type = hipMemHandleTypePosixFileDescriptor;
  MUST(way == DESCRIPTOR ? hipMemCreate(&batch.physical, BYTES, properties.get(), 0) : hipMalloc(&batch.address, BYTES));
  return batch;
}

SITE void drop_batch(Batch batch) { MUST(batch.physical ? hipMemRelease(batch.physical) : hipFree(batch.address)); }

SITE Batch map_batch(const Name& name, int descriptor, Way way) {
  Batch batch{};
  unsigned lazy_peer_access = hip_major() >= 6 ? 1 : hipIpcMemLazyEnablePeerAccess;  // 0 in the headers of 5.2
  if (way == HSA_IPC) MUST(hsa_amd_ipc_memory_attach(&name.hsa, BYTES, 0, nullptr, &batch.address));
  if (way == HIP_IPC) MUST(hipIpcOpenMemHandle(&batch.address, name.hip, lazy_peer_access));
  if (way == DESCRIPTOR) {
    void* shared = hip_major() >= 7 ? reinterpret_cast<void*>(intptr_t(descriptor)) : &descriptor;
    MUST(hipMemImportFromShareableHandle(&batch.physical, shared, hipMemHandleTypePosixFileDescriptor));
    close(descriptor);
  }
  return batch;
}

static void close_batch(Batch batch, Way way) {
  if (way == HSA_IPC) MUST(hsa_amd_ipc_memory_detach(batch.address));
  if (way == HIP_IPC) MUST(hipIpcCloseMemHandle(batch.address));
  if (way == DESCRIPTOR) MUST(hipMemRelease(batch.physical));
}

static void produce(Plan plan) {
  drop_batch(make_batch(plan.way));
  long long free_before = free_device_bytes();
  for (int step = 0; step < plan.steps; ++step) {
    Batch batch = make_batch(plan.way);
    Name name{};
    int descriptor = -1;
    // As UCX does, with a block of HIP's.
    if (plan.way == HSA_IPC) MUST(hsa_amd_ipc_memory_create(batch.address, BYTES, &name.hsa));
    if (plan.way == HIP_IPC) MUST(hipIpcGetMemHandle(&name.hip, batch.address));
    if (plan.way == DESCRIPTOR)
      MUST(hipMemExportToShareableHandle(&descriptor, batch.physical, hipMemHandleTypePosixFileDescriptor, 0));
    tell(name, descriptor);
    if (descriptor >= 0) close(descriptor);
    hear();
    drop_batch(batch);
  }
  print_figure("pinned", free_before - free_device_bytes());
  tell();
}

static void consume(Plan plan, bool fixed) {
  std::vector<Batch> cache;
  auto close_all = [&] {
    for (Batch batch : cache) close_batch(batch, plan.way);
    cache.clear();
  };
  if (plan.way == HSA_IPC) MUST(hsa_init());
  for (int step = 0; step < plan.steps; ++step) {
    auto [name, descriptor] = hear();
    if (fixed) close_all();
    cache.push_back(map_batch(name, descriptor, plan.way));
    tell();
  }
  hear();
  usleep(plan.stalls);
  if (fixed) close_all();
  for (int call = 0; call < plan.later_calls; ++call) MUST(hipDeviceSynchronize());
  if (plan.closes_at_end) close_all();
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
                      {{"cache", [](bool fixed) { run({12, HIP_IPC}, fixed); }},
                       {"long_cache", [](bool fixed) { run({300, HIP_IPC}, fixed); }},
                       {"never_closed", [](bool fixed) { run({12, HIP_IPC, false}, fixed); }},
                       {"hsa_cache", [](bool fixed) { run({12, HSA_IPC}, fixed); }},
                       {"physical_cache", [](bool fixed) { run({12, DESCRIPTOR}, fixed); }},
                       {"physical_never_closed", [](bool fixed) { run({12, DESCRIPTOR, false}, fixed); }},
                       {"goes_on", [](bool fixed) { run({1, HIP_IPC, true, 1500}, fixed); }},
                       {"stalls", [](bool fixed) { run({1, HIP_IPC, true, 0, 1'200'000}, fixed); }}});
}
