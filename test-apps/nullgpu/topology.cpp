// The files through which the runtime finds GPUs: KFD's sysfs tree and the device nodes.

#undef _FORTIFY_SOURCE  // fortified headers define open() inline, and we define it too

#include <dirent.h>
#include <fcntl.h>

#include <cstdarg>
#include <optional>
#include <set>
#include <string>
#include <utility>

#include "driver.h"

namespace nullgpu {
namespace {

using Files = std::map<std::string, std::string>;  // the text of each, by its path below KFD's directory

// The part of `path` below KFD's sysfs directory, with single slashes and none at the end.
std::optional<std::string> below_kfd_sysfs(const char* path) {
  for (const char* root : {"/sys/devices/virtual/kfd/kfd/", "/sys/class/kfd/kfd/"}) {
    if (!path || strncmp(path, root, strlen(root)) != 0) continue;
    std::string name;
    for (const char* c = path + strlen(root); *c; c++)
      if (*c != '/' || (c[1] && c[1] != '/')) name += *c;
    return name;
  }
  return {};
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

void add_cpu_node(Files& files, const std::string& node) {
  files[node + "gpu_id"] = "0\n";
  files[node + "properties"] = properties({{"cpu_cores_count", sysconf(_SC_NPROCESSORS_ONLN)}, {"simd_count", 0},
                                           {"mem_banks_count", 1}, {"io_links_count", kGpus}});
  files[node + "mem_banks/0/properties"] = memory_bank(0, sysconf(_SC_PHYS_PAGES) * getpagesize());
  for (u32 gpu = 0; gpu < kGpus; gpu++)
    files[node + "io_links/" + std::to_string(gpu) + "/properties"] = pcie_link(0, gpu + 1);
}

// A gfx90a with 104 compute units.
void add_gpu_node(Files& files, const std::string& node, u32 gpu) {
  constexpr u64 kDoorbell64Bit = 2 << 12, kSramEcc = 1 << 26, kSvm = 1 << 27, kCpuVisibleVram = 1;
  files[node + "gpu_id"] = std::to_string(kFirstGpuId + gpu) + "\n";
  files[node + "properties"] = properties({
      {"simd_count", 416}, {"simd_per_cu", 4}, {"array_count", 8}, {"simd_arrays_per_engine", 1},
      {"cu_per_simd_array", 13}, {"max_waves_per_simd", 8}, {"wave_front_size", 64},
      {"max_slots_scratch_cu", 32}, {"lds_size_in_kb", 64}, {"max_engine_clk_fcompute", 1700},
      {"mem_banks_count", 1}, {"caches_count", 2}, {"io_links_count", 1},
      {"gfx_target_version", 90010}, {"vendor_id", 0x1002}, {"device_id", 0x740f},
      {"location_id", (gpu + 1) << 8}, {"domain", 0}, {"unique_id", 0x6e756c6c00 + gpu},
      {"drm_render_minor", kFirstRenderMinor + gpu}, {"capability", kDoorbell64Bit | kSramEcc | kSvm},
      {"fw_version", 78}, {"sdma_fw_version", 8}, {"num_cp_queues", 24}, {"num_gws", 64},
      {"num_sdma_engines", 2}, {"num_sdma_queues_per_engine", 8}});
  files[node + "mem_banks/0/properties"] = memory_bank(kCpuVisibleVram, driver().vram_limit);
  files[node + "io_links/0/properties"] = pcie_link(gpu + 1, 0);
  files[node + "caches/0/properties"] = properties({{"level", 1}, {"size", 16}, {"cache_line_size", 64}, {"type", 9}});
  files[node + "caches/1/properties"] = properties({{"level", 2}, {"size", 8192}, {"cache_line_size", 128}, {"type", 9}});
}

Files sysfs() {
  Files files{{"topology/generation_id", "1\n"}, {"topology/system_properties", properties({{"platform_id", 0}})}};
  add_cpu_node(files, "topology/nodes/0/");
  for (u32 gpu = 0; gpu < kGpus; gpu++) add_gpu_node(files, "topology/nodes/" + std::to_string(gpu + 1) + "/", gpu);
  return files;
}

// Empty if there is no such directory.
std::set<std::string> entries(const std::string& directory) {
  std::set<std::string> names;
  size_t start = directory.size() + 1;
  for (auto& [path, text] : sysfs())
    if (path.rfind(directory + "/", 0) == 0) names.insert(path.substr(start, path.find('/', start) - start));
  return names;
}

constexpr int kNotOurs = -2;

// Opens a path that the driver would provide. Returns a descriptor, -1 with errno, or kNotOurs.
int open_ours(const char* path) {
  if (auto name = below_kfd_sysfs(path)) {
    std::string text = sysfs()[*name];
    if (text.empty()) return fail(ENOENT);
    return file_holding(text.data(), text.size());
  }
  u32 minor;
  if (path && (strcmp(path, "/dev/kfd") == 0 ||
               (sscanf(path, "/dev/dri/renderD%u", &minor) == 1 && minor - kFirstRenderMinor < kGpus)))
    return fcntl(driver().backing, F_DUPFD_CLOEXEC, 3);
  return kNotOurs;
}

// The listings that this thread has open, innermost first. The DIR of each is a real one, of "/".
struct Listing {
  DIR* dir;
  std::set<std::string> unread;
  Listing* outer;
  dirent entry{};
};
thread_local Listing* listings;

Listing** link_to_listing(DIR* dir) {
  Listing** link = &listings;
  while (*link && (*link)->dir != dir) link = &(*link)->outer;
  return link;
}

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

int stat(const char* path, struct stat* status) noexcept {
  auto name = below_kfd_sysfs(path);
  if (name && !entries(*name).empty()) return fstatat(AT_FDCWD, "/", status, 0);
  int fd = open_ours(path);
  if (fd < 0) return fd == kNotOurs ? fstatat(AT_FDCWD, path, status, 0) : fd;
  int result = fstat(fd, status);
  close(fd);
  return result;
}

int stat64(const char* path, struct stat64* status) noexcept { return stat(path, reinterpret_cast<struct stat*>(status)); }

DIR* opendir(const char* path) {
  auto name = below_kfd_sysfs(path);
  if (!name) return LIBC(opendir)(path);
  auto names = entries(*name);
  if (names.empty()) return fail(ENOENT), nullptr;
  DIR* dir = LIBC(opendir)("/");
  if (dir) listings = new Listing{dir, names, listings};
  return dir;
}

dirent* readdir(DIR* dir) {
  Listing* listing = *link_to_listing(dir);
  if (!listing) return LIBC(readdir)(dir);
  if (listing->unread.empty()) return nullptr;
  strcpy(listing->entry.d_name, listing->unread.extract(listing->unread.begin()).value().c_str());
  return &listing->entry;
}

dirent64* readdir64(DIR* dir) { return reinterpret_cast<dirent64*>(readdir(dir)); }

int closedir(DIR* dir) {
  Listing** link = link_to_listing(dir);
  if (*link) delete std::exchange(*link, (*link)->outer);
  return LIBC(closedir)(dir);
}

}  // extern "C"
