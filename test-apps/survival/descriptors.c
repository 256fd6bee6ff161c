/* Leaks 1701 bytes, points every low descriptor at the file "data", leaves the folder, and makes the
   recording grow. Fails if anything touched that file or closed one of its descriptors.
   For the mock: a real runtime does not survive the loss of its own descriptors. */
#include "hostile/hip_api.h"
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { DESCRIPTORS = 256, EVENTS = 20000 };

static hipEvent_t events[EVENTS];

int main(void) {
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1701);
  closefrom(0);
  REQUIRE(open("data", O_RDWR | O_CREAT, 0644) == 0);
  for (int fd = 1; fd < DESCRIPTORS; fd++) REQUIRE(dup(0) == fd);
  REQUIRE(chdir("/") == 0);

  for (int i = 0; i < EVENTS; i++) HIP(hipEventCreate(&events[i]));
  for (int i = 0; i < EVENTS; i++) HIP(hipEventDestroy(events[i]));

  struct stat data;
  for (int fd = 0; fd < DESCRIPTORS; fd++) REQUIRE(fstat(fd, &data) == 0 && data.st_size == 0);
  REQUIRE(dup(0) == DESCRIPTORS);
}
