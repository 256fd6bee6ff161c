// VRAM that does not come through HIP.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <fstream>
#include <vector>

#include "common/app.h"

// From <linux/kfd_ioctl.h>, which needs libdrm's headers.
struct Allocation {
  uint64_t address, size, handle, mmap_offset;
  uint32_t gpu_id, flags;
};
constexpr unsigned long ALLOCATE = _IOWR('K', 0x16, Allocation), FREE = _IOW('K', 0x17, uint64_t);
constexpr uint32_t VRAM = 1;

static void* (*take_buffer)(size_t);
static void (*return_buffer)(void*);

static void use_hip() {
  MUST(hipDeviceSynchronize());  // Keeps the slow start of a queue out of the history.
  void* block;
  MUST(hipMalloc(&block, 4 * MiB));
  MUST(hipFree(block));
}

static void without_hip(bool) { return_buffer(take_buffer(8 * MiB)); }

static void before_hip(bool) {
  return_buffer(take_buffer(4 * MiB));
  take_buffer(6 * MiB);
  use_hip();
}

// The fixed form gives each buffer back at once.
static void growing(bool fixed) {
  use_hip();
  std::vector<void*> buffers;
  for (int step = 0; step < 200; ++step) {
    buffers.push_back(take_buffer(256 * KiB));
    usleep(5000);
    if (fixed) return_buffer(buffers.back());
  }
}

// As a program with a runtime of its own would. Only the null GPU takes a request without an address.
static void without_hsa(bool) {
  use_hip();
  Allocation request{};
  request.size = 3 * MiB;
  request.flags = VRAM;
  REQUIRE(std::ifstream("/sys/class/kfd/kfd/topology/nodes/1/gpu_id") >> request.gpu_id);
  int driver = open("/dev/kfd", O_RDWR);
  errno = EDOM;
  REQUIRE(ioctl(driver, ALLOCATE, &request) == 0 && errno == EDOM);
  request.size = 1024 * 1024 * MiB;
  REQUIRE(ioctl(driver, ALLOCATE, &request) == -1 && errno == ENOMEM);
  REQUIRE(ioctl(STDIN_FILENO, FREE, nullptr) == -1 && errno == ENOTTY);
}

int main(int argc, char** argv) {
  void* library = dlopen((std::string(argv[0]) + "_user.so").c_str(), RTLD_NOW);
  REQUIRE(library);
  take_buffer = reinterpret_cast<void* (*)(size_t)>(dlsym(library, "take_buffer"));
  return_buffer = reinterpret_cast<void (*)(void*)>(dlsym(library, "return_buffer"));
  return run_scenario(
      argc, argv,
      {{"without_hip", without_hip}, {"before_hip", before_hip}, {"growing", growing}, {"without_hsa", without_hsa}});
}
