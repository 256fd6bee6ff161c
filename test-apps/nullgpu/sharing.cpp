// Memory that is shared as a dma-buf, or by the name that AMD's own driver gives it for IPC.
//
// As in the kernel, whoever has a dma-buf open, or has imported it, keeps the memory from being freed.
// Each exported allocation has a file that describes it, and so an inode of its own, as a dma-buf has.
// A "dma-buf" is that file opened anew and holding a lock on it, which lasts until its last copy is closed.

#include <fcntl.h>

#include <string>
#include <utility>

#include "driver.h"

namespace nullgpu {
namespace {

struct Share {
  u64 handle, size;
  u32 gpu_id, flags;
  pid_t exporter;
  Metadata metadata;
};

int open_dmabuf(const std::string& process, int share_file) {
  std::string path = "/proc/" + process + "/fd/" + std::to_string(share_file);
  int fd = openat(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC);
  struct flock lock = {F_RDLCK, SEEK_SET, 0, 1, 0};
  if (fd < 0 || fcntl(fd, F_OFD_SETLK, &lock) == 0) return fd;
  close(fd);
  return fail(EINVAL);
}

bool read_share(int dmabuf, Share& share) { return pread(dmabuf, &share, sizeof share, 0) == sizeof share && share.handle; }

// Returns the allocation's file, or -1.
int publish(Driver& d, u64 handle) {
  auto it = d.allocations.find(handle);
  if (it == d.allocations.end()) return -1;
  Allocation& a = it->second;
  if (a.share_file >= 0) return a.share_file;
  Share share{handle, a.size, kFirstGpuId + a.gpu, a.flags, getpid(), {}};
  a.share_file = memfd_create("nullgpu-share", MFD_CLOEXEC);
  return pwrite(a.share_file, &share, sizeof share, 0) == sizeof share ? a.share_file : -1;
}

// hipMemMap exports its memory for a moment, and a descriptor for each would use them all up.
void withdraw_if_unused(Driver& d, u64 handle) {
  auto it = d.allocations.find(handle);
  if (it == d.allocations.end() || it->second.share_file < 0 || it->second.has_ipc_name) return;
  if (!is_pinned(d, handle) && !metadata_of(d, handle).size) close(std::exchange(it->second.share_file, -1));
}

// The importer gets blank memory of that size, which is not VRAM of its own.
int import(Driver& d, int dmabuf, u64 address, kfd_ioctl_alloc_memory_of_gpu_args& blank) {
  Share share;
  if (!read_share(dmabuf, share)) return EINVAL;
  blank = {address, share.size, 0, 0, share.gpu_id, KFD_IOC_ALLOC_MEM_FLAGS_GTT};
  int error = allocate(d, blank);
  if (!error) d.allocations[blank.handle].imported_from = fcntl(dmabuf, F_DUPFD_CLOEXEC, 3);
  return error;
}

}  // namespace

int export_dmabuf(Driver& d, ExportDmabufArgs& args) {
  withdraw_if_unused(d, std::exchange(d.last_exported, args.handle));
  int file = publish(d, args.handle);
  if (file < 0 || !d.allocations[args.handle].named_by_kfd) return EINVAL;
  args.fd = open_dmabuf("self", file);
  return int(args.fd) < 0 ? errno : 0;
}

int describe_dmabuf(kfd_ioctl_get_dmabuf_info_args& args) {
  Share share;
  if (!read_share(args.dmabuf_fd, share)) return EINVAL;
  if (args.metadata_ptr && args.metadata_size >= share.metadata.size)
    memcpy(reinterpret_cast<void*>(args.metadata_ptr), share.metadata.words, share.metadata.size);
  args.metadata_size = share.metadata.size;
  args.size = share.size;
  args.gpu_id = share.gpu_id;
  args.flags = share.flags;
  return 0;
}

int import_dmabuf(Driver& d, kfd_ioctl_import_dmabuf_args& args) {
  kfd_ioctl_alloc_memory_of_gpu_args blank{};
  int error = import(d, args.dmabuf_fd, args.va_addr, blank);
  args.handle = blank.handle;
  return error;
}

int import_to_drm(Driver& d, int dmabuf, u32& name) {
  Share share;
  if (!read_share(dmabuf, share)) return EINVAL;
  if (share.exporter != getpid() || !d.allocations.count(share.handle)) {
    kfd_ioctl_alloc_memory_of_gpu_args blank{};
    if (int error = import(d, dmabuf, 0, blank)) return error;
    share.handle = blank.handle;
    d.allocations[share.handle].named_by_kfd = false;
  }
  d.allocations[share.handle].named_by_drm = true;
  name = u32(share.handle);
  return 0;
}

int export_for_ipc(Driver& d, IpcExportArgs& args) {
  int file = publish(d, args.handle);
  if (file < 0 || !d.allocations[args.handle].named_by_kfd) return EINVAL;
  d.allocations[args.handle].has_ipc_name = true;
  args.share[0] = getpid();
  args.share[1] = file;
  args.share[2] = u32(args.handle);
  args.share[3] = 0;
  return 0;
}

int import_from_ipc(Driver& d, IpcImportArgs& args) {
  int dmabuf = open_dmabuf(std::to_string(args.share[0]), args.share[1]);
  if (dmabuf < 0) return EINVAL;
  kfd_ioctl_alloc_memory_of_gpu_args blank{};
  Share share;  // The descriptor may be a later allocation's.
  bool is_it = read_share(dmabuf, share) && u32(share.handle) == args.share[2];
  int error = is_it ? import(d, dmabuf, args.address, blank) : EINVAL;
  close(dmabuf);
  args.handle = blank.handle;
  args.mmap_offset = blank.mmap_offset;
  args.gpu_id = blank.gpu_id;
  return error;
}

bool is_pinned(const Driver& d, u64 handle) {
  struct flock lock = {F_WRLCK, SEEK_SET, 0, 1, 0};
  int file = d.allocations.at(handle).share_file;
  return file >= 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Metadata metadata_of(const Driver& d, u64 handle) {
  const Allocation& a = d.allocations.at(handle);
  Share share;
  return read_share(a.imported_from >= 0 ? a.imported_from : a.share_file, share) ? share.metadata : Metadata{};
}

void set_metadata(Driver& d, u64 handle, const Metadata& metadata) {
  int dmabuf = d.allocations.at(handle).imported_from;
  if (pwrite(dmabuf >= 0 ? dmabuf : publish(d, handle), &metadata, sizeof metadata, offsetof(Share, metadata)) < 0)
    perror("nullgpu: cannot keep a buffer's metadata");
}

u64 handle_named(const Driver& d, u32 name) {
  for (u64 gpu = 0; gpu < kGpus; gpu++)
    if (u64 handle = (kFirstGpuId + gpu) << 32 | name; d.allocations.count(handle)) return handle;
  return 0;
}

}  // namespace nullgpu
