// The driver's life cycle, and small helpers.

#include <fcntl.h>
#include <pthread.h>

#include "driver.h"

namespace nullgpu {
namespace {

__attribute__((constructor)) void forget_driver_in_children() {
  pthread_atfork(nullptr, nullptr, [] { the_driver = nullptr; });  // a child must not touch our memory
}

}  // namespace

u64 setting(const char* name, u64 fallback) {
  const char* text = getenv(name);
  if (!text || !*text) return fallback;
  char* end;
  u64 value = strtoull(text, &end, 10);
  if (*end || *text == '-') {
    fprintf(stderr, "nullgpu: %s must be a whole number, not '%s'\n", name, text);
    _exit(2);
  }
  return value;
}

Driver::Driver() {
  if (backing < 0 || ftruncate(backing, 1ll << 60) || fstat(backing, &identity)) {
    perror("nullgpu: cannot make the backing file");
    _exit(2);
  }
  const char* path = getenv("NULLGPU_LEDGER");
  if (!path || !*path) return;
  ledger = openat(AT_FDCWD, path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (ledger < 0) {
    perror("nullgpu: cannot open NULLGPU_LEDGER");
    _exit(2);
  }
}

std::atomic<Driver*> the_driver;

Driver& driver() {
  static std::mutex creation;
  if (!the_driver) {
    Lock lock(creation);
    if (!the_driver) the_driver = new Driver;
  }
  return *the_driver;
}

bool is_device(int fd) {
  Driver* d = the_driver;
  struct stat s;
  return d && fstat(fd, &s) == 0 && s.st_ino == d->identity.st_ino && s.st_dev == d->identity.st_dev;
}

int fail(int error) {
  errno = error;
  return -1;
}

u64 now_ns() {
  timespec t;
  clock_gettime(CLOCK_BOOTTIME, &t);
  return t.tv_sec * 1000000000ull + t.tv_nsec;
}

int file_holding(const void* bytes, size_t size) {
  int fd = memfd_create("nullgpu-file", MFD_CLOEXEC);
  if (fd < 0 || pwrite(fd, bytes, size, 0) == ssize_t(size)) return fd;
  close(fd);
  return fail(EIO);
}

}  // namespace nullgpu
