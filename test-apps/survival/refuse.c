/* A preload that plays a cluster's file system: in the folder REFUSE_IN, the calls that REFUSE names
   (fallocate, mmap, flock) fail as they do there. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool refuses(const char *call, int fd) {
  const char *calls = getenv("REFUSE"), *folder = getenv("REFUSE_IN");
  if (!calls || !folder || !strstr(calls, call)) return false;
  char link[32], path[PATH_MAX] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (readlink(link, path, sizeof path - 1) < 0 || strncmp(path, folder, strlen(folder)) != 0) return false;
  dprintf(STDOUT_FILENO, "refused %s\n", call);
  return true;
}

int fallocate(int fd, int mode, off_t offset, off_t length) {
  if (refuses("fallocate", fd)) return errno = EOPNOTSUPP, -1;
  return syscall(SYS_fallocate, fd, mode, offset, length);
}

int posix_fallocate(int fd, off_t offset, off_t length) { return fallocate(fd, 0, offset, length) ? errno : 0; }

int flock(int fd, int operation) {
  if (refuses("flock", fd)) return errno = ENOSYS, -1;
  return syscall(SYS_flock, fd, operation);
}

void *mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  if ((flags & MAP_SHARED) && refuses("mmap", fd)) return errno = ENODEV, MAP_FAILED;
  return (void *)syscall(SYS_mmap, address, length, protection, flags, fd, offset);
}

int fallocate64(int, int, off64_t, off64_t) __attribute__((alias("fallocate")));
int posix_fallocate64(int, off64_t, off64_t) __attribute__((alias("posix_fallocate")));
void *mmap64(void *, size_t, int, int, int, off64_t) __attribute__((alias("mmap")));
