// A parent shares a block and an event. Its child opens the block twice, and unless fixed closes it
// only once and keeps the event.
#include <sys/wait.h>
#include <unistd.h>

#include "common/app.h"

struct Shared {
  hipIpcMemHandle_t memory;
  hipIpcEventHandle_t event;
};

SITE void open_shared(const Shared& shared, bool fixed) {
  void* blocks[2];
  unsigned lazy_peer_access = hip_major() >= 6 ? 1 : hipIpcMemLazyEnablePeerAccess;  // 0 in the headers of 5.2
  for (void*& block : blocks) MUST(hipIpcOpenMemHandle(&block, shared.memory, lazy_peer_access));
  hipEvent_t event;
  MUST(hipIpcOpenEventHandle(&event, shared.event));
  MUST(hipIpcCloseMemHandle(blocks[0]));
  if (!fixed) return;
  MUST(hipIpcCloseMemHandle(blocks[1]));
  MUST(hipEventDestroy(event));
}

int main(int argc, char** argv) {
  int channel[2], status;
  Shared shared;
  REQUIRE(pipe(channel) == 0);
  pid_t child = fork();  // before either process starts HIP
  if (child == 0) {
    close(channel[1]);
    REQUIRE(read(channel[0], &shared, sizeof shared) == sizeof shared);
    open_shared(shared, wants_fix(argc, argv));
    return 0;
  }
  void* block;
  hipEvent_t event;
  MUST(hipMalloc(&block, 4 * MiB));
  MUST(hipEventCreateWithFlags(&event, hipEventInterprocess | hipEventDisableTiming));
  MUST(hipIpcGetMemHandle(&shared.memory, block));
  MUST(hipIpcGetEventHandle(&shared.event, event));
  REQUIRE(write(channel[1], &shared, sizeof shared) == sizeof shared);
  REQUIRE(waitpid(child, &status, 0) == child && status == 0);
  MUST(hipEventDestroy(event));
  MUST(hipFree(block));
}
