// Every module loaded from a file is unloaded, but an affected runtime keeps one descriptor for each load.
// `fixed` loads the same image from memory.
#include <filesystem>

#include "common/code_object.h"
#include "field.h"

static long open_descriptors() {
  std::filesystem::directory_iterator entries("/proc/self/fd");
  return std::distance(begin(entries), end(entries));
}

SITE void try_candidate(const char* path, const CodeObject& image, bool fixed) {
  hipModule_t module = nullptr;
  MUST(fixed ? hipModuleLoadData(&module, &image) : hipModuleLoad(&module, path));
  work();
  MUST(hipModuleUnload(module));
}

int main(int argc, char** argv) {
  hipDeviceProp_t device;
  MUST(hipGetDeviceProperties(&device, 0));
  CodeObject image = empty_code_object(device.gcnArchName);
  std::string path = std::filesystem::temp_directory_path() / "candidate.XXXXXX";
  int file = mkstemp(path.data());
  MUST(write(file, &image, sizeof image) != sizeof image);
  close(file);

  try_candidate(path.c_str(), image, true);  // Keeps one-time set-up out of the measurement.
  long before = open_descriptors();
  for (int i = 0; i < 40; ++i) try_candidate(path.c_str(), image, wants_fix(argc, argv));
  std::printf("retained_descriptors %ld\n", open_descriptors() - before);
  unlink(path.c_str());
}
