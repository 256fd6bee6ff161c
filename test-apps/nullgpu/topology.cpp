// The files through which the runtime finds GPUs: KFD's sysfs tree and the device nodes.

#undef _FORTIFY_SOURCE  // fortified headers define open() inline, and we define it too

#include <dirent.h>
#include <fcntl.h>

#include <cstdarg>
#include <string>

#include "driver.h"

namespace nullgpu {
namespace {

// The part of `path` below KFD's sysfs directory, or null if it lies elsewhere.
const char* below_kfd_sysfs(const char* path) {
  for (const char* root : {"/sys/devices/virtual/kfd/kfd/", "/sys/class/kfd/kfd/"})
    if (path && strncmp(path, root, strlen(root)) == 0) return path + strlen(root);
  return nullptr;
}

std::string properties(std::initializer_list<std::pair<const char*, u64>> list) {
  std::string text;
  for (auto& [name, value] : list) text += name + (" " + std::to_string(value)) + "\n";
  return text;
}

std::string memory_bank(u64 heap_type, u64 bytes) {
  return properties({{"heap_type", heap_type}, {"size_in_bytes", bytes}, {"width", 4096}, {"mem_clk_max", 1600}});
}

std::string pcie_link(u32 from, u32 to) {
  return properties({{"type", 2}, {"node_from", from}, {"node_to", to}, {"weight", 20}, {"flags", 1}});
}

std::string cpu_node_file(const std::string& name) {
  if (name == "gpu_id") return "0\n";
  if (name == "properties")
    return properties({{"cpu_cores_count", sysconf(_SC_NPROCESSORS_ONLN)}, {"mem_banks_count", 1},
                       {"io_links_count", kGpus}});
  if (name == "mem_banks/0/properties") return memory_bank(0, sysconf(_SC_PHYS_PAGES) * getpagesize());
  for (u32 gpu = 0; gpu < kGpus; gpu++)
    if (name == "io_links/" + std::to_string(gpu) + "/properties") return pcie_link(0, gpu + 1);
  return "";
}

// A gfx90a with 104 compute units.
std::string gpu_node_file(u32 gpu, const std::string& name) {
  constexpr u64 kDoorbell64Bit = 2 << 12, kSramEcc = 1 << 26, kSvm = 1 << 27, kCpuVisibleVram = 1;
  if (name == "gpu_id") return std::to_string(kFirstGpuId + gpu) + "\n";
  if (name == "properties")
    return properties({
        {"simd_count", 416}, {"simd_per_cu", 4}, {"array_count", 8}, {"simd_arrays_per_engine", 1},
        {"cu_per_simd_array", 13}, {"max_waves_per_simd", 8}, {"wave_front_size", 64},
        {"max_slots_scratch_cu", 32}, {"lds_size_in_kb", 64}, {"max_engine_clk_fcompute", 1700},
        {"mem_banks_count", 1}, {"caches_count", 2}, {"io_links_count", 1},
        {"gfx_target_version", 90010}, {"vendor_id", 0x1002}, {"device_id", 0x740f},
        {"location_id", (gpu + 1) << 8}, {"unique_id", 0x6e756c6c00 + gpu},
        {"drm_render_minor", kFirstRenderMinor + gpu}, {"capability", kDoorbell64Bit | kSramEcc | kSvm},
        {"fw_version", 78}, {"sdma_fw_version", 8}, {"num_cp_queues", 24}, {"num_gws", 64},
        {"num_sdma_engines", 2}, {"num_sdma_queues_per_engine", 8}});
  if (name == "mem_banks/0/properties") return memory_bank(kCpuVisibleVram, driver().vram_limit);
  if (name == "io_links/0/properties") return pcie_link(gpu + 1, 0);
  if (name == "caches/0/properties")
    return properties({{"level", 1}, {"size", 16}, {"cache_line_size", 64}, {"type", 9}});
  if (name == "caches/1/properties")
    return properties({{"level", 2}, {"size", 8192}, {"cache_line_size", 128}, {"type", 9}});
  return "";
}

// The text of a file below KFD's sysfs directory; empty if there is no such file.
std::string sysfs_file(const std::string& name) {
  if (name == "topology/generation_id") return "1\n";
  if (name == "topology/system_properties") return properties({{"platform_id", 0}});
  u32 node;
  int length = 0;
  if (sscanf(name.c_str(), "topology/nodes/%u/%n", &node, &length) != 1 || !length || node > kGpus) return "";
  return node == 0 ? cpu_node_file(name.substr(length)) : gpu_node_file(node - 1, name.substr(length));
}

constexpr int kNotOurs = -2;

// Opens a path that the driver would provide. Returns a descriptor, -1 with errno, or kNotOurs.
int open_ours(const char* path) {
  if (const char* name = below_kfd_sysfs(path)) {
    std::string text = sysfs_file(name);
    if (text.empty()) return fail(ENOENT);
    return file_holding(text.data(), text.size());
  }
  u32 minor;
  if (path && (strcmp(path, "/dev/kfd") == 0 ||
               (sscanf(path, "/dev/dri/renderD%u", &minor) == 1 && minor - kFirstRenderMinor < kGpus)))
    return fcntl(driver().backing, F_DUPFD_CLOEXEC, 3);
  return kNotOurs;
}

// The listing of topology/nodes that this thread has open. Its DIR is a real one, of "/".
thread_local struct { DIR* dir; u32 next; dirent entry; } node_listing;

}  // namespace

}  // namespace nullgpu

using namespace nullgpu;

extern "C" {

int open(const char* path, int flags, ...) {
  va_list list;
  va_start(list, flags);
  mode_t mode = va_arg(list, mode_t);
  va_end(list);
  int fd = open_ours(path);
  return fd == kNotOurs ? openat(AT_FDCWD, path, flags, mode) : fd;
}

FILE* fopen(const char* path, const char* mode) {
  int fd = open_ours(path);
  if (fd == kNotOurs) return LIBC(fopen)(path, mode);
  return fd < 0 ? nullptr : fdopen(fd, mode);
}

int open64(const char*, int, ...) __attribute__((alias("open")));
FILE* fopen64(const char*, const char*) __attribute__((alias("fopen")));

DIR* opendir(const char* path) {
  const char* name = below_kfd_sysfs(path);
  if (!name || strcmp(name, "topology/nodes") != 0) return LIBC(opendir)(path);
  node_listing.next = 0;
  return node_listing.dir = LIBC(opendir)("/");
}

dirent* readdir(DIR* dir) {
  if (dir != node_listing.dir) return LIBC(readdir)(dir);
  if (node_listing.next > kGpus) return nullptr;
  sprintf(node_listing.entry.d_name, "%u", node_listing.next++);
  return &node_listing.entry;
}

int closedir(DIR* dir) {
  if (dir == node_listing.dir) node_listing.dir = nullptr;
  return LIBC(closedir)(dir);
}

}  // extern "C"
