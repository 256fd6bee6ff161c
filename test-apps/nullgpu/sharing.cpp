// Memory that is shared as a dma-buf, or by the name that AMD's own driver gives it for IPC.
//
// As in the kernel, whoever has a dma-buf open, or has imported it, keeps the memory from being freed.
// Each exported allocation has a record in its process's `shares` file. A "dma-buf" is that file opened
// anew, positioned at the record and holding a lock on it, which lasts until its last copy is closed.

#include <fcntl.h>

#include <string>

#include "driver.h"

namespace nullgpu {
namespace {

struct Share {
  u64 handle, size;
  u32 gpu_id, flags;
  pid_t exporter;
  Metadata metadata;
};

off_t position_of(u64 handle) { return off_t(u32(handle)) * sizeof(Share); }

struct flock lock_on(u64 handle, short type) { return {type, SEEK_SET, position_of(handle), 1, 0}; }

int open_dmabuf(const std::string& process, int shares, u64 handle) {
  std::string path = "/proc/" + process + "/fd/" + std::to_string(shares);
  int fd = openat(AT_FDCWD, path.c_str(), O_RDWR | O_CLOEXEC);
  struct flock lock = lock_on(handle, F_RDLCK);
  if (fd < 0 || (lseek(fd, position_of(handle), SEEK_SET) >= 0 && fcntl(fd, F_OFD_SETLK, &lock) == 0)) return fd;
  close(fd);
  return fail(EINVAL);
}

bool read_share(int dmabuf, Share& share) {
  return pread(dmabuf, &share, sizeof share, lseek(dmabuf, 0, SEEK_CUR)) == sizeof share && share.handle;
}

bool publish(Driver& d, u64 handle) {
  auto it = d.allocations.find(handle);
  if (it == d.allocations.end() || !it->second.named_by_kfd) return false;
  Allocation& a = it->second;
  Share share{handle, a.size, kFirstGpuId + a.gpu, a.flags, getpid(), {}};
  return a.was_exported = a.was_exported || pwrite(d.shares, &share, sizeof share, position_of(handle)) == sizeof share;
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

// The file that has the allocation's metadata, and where.
std::pair<int, off_t> place_of_metadata(const Driver& d, u64 handle) {
  int dmabuf = d.allocations.at(handle).imported_from;
  if (dmabuf < 0) return {d.shares, position_of(handle) + offsetof(Share, metadata)};
  return {dmabuf, lseek(dmabuf, 0, SEEK_CUR) + offsetof(Share, metadata)};
}

}  // namespace

int export_dmabuf(Driver& d, ExportDmabufArgs& args) {
  if (!publish(d, args.handle)) return EINVAL;
  args.fd = open_dmabuf("self", d.shares, args.handle);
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
  if (!publish(d, args.handle)) return EINVAL;
  args.share[0] = getpid();
  args.share[1] = d.shares;
  args.share[2] = u32(args.handle);
  args.share[3] = 0;
  return 0;
}

int import_from_ipc(Driver& d, IpcImportArgs& args) {
  int dmabuf = open_dmabuf(std::to_string(args.share[0]), args.share[1], args.share[2]);
  if (dmabuf < 0) return EINVAL;
  kfd_ioctl_alloc_memory_of_gpu_args blank{};
  int error = import(d, dmabuf, args.address, blank);
  close(dmabuf);
  args.handle = blank.handle;
  args.mmap_offset = blank.mmap_offset;
  args.gpu_id = blank.gpu_id;
  return error;
}

bool is_pinned(const Driver& d, u64 handle) {
  struct flock lock = lock_on(handle, F_WRLCK);
  return fcntl(d.shares, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

Metadata metadata_of(const Driver& d, u64 handle) {
  auto [file, position] = place_of_metadata(d, handle);
  Metadata metadata;
  return pread(file, &metadata, sizeof metadata, position) == sizeof metadata ? metadata : Metadata{};
}

void set_metadata(const Driver& d, u64 handle, const Metadata& metadata) {
  auto [file, position] = place_of_metadata(d, handle);
  if (pwrite(file, &metadata, sizeof metadata, position) < 0) perror("nullgpu: cannot keep a buffer's metadata");
}

u64 handle_named(const Driver& d, u32 name) {
  for (u64 gpu = 0; gpu < kGpus; gpu++)
    if (u64 handle = (kFirstGpuId + gpu) << 32 | name; d.allocations.count(handle)) return handle;
  return 0;
}

}  // namespace nullgpu
