// Compute queues: packets retire in order, and no kernel runs.

#include <hsa/amd_hsa_queue.h>
#include <hsa/amd_hsa_signal.h>
#include <signal.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "driver.h"
#include "nullgpu.h"

namespace nullgpu {
namespace {

amd_signal_t* signal_of(hsa_signal_t s) { return reinterpret_cast<amd_signal_t*>(s.handle); }
int64_t value_of(hsa_signal_t s) { return load(&signal_of(s)->value); }

void add_and_interrupt(Driver& d, hsa_signal_t s, int64_t amount) {
  amd_signal_t* signal = signal_of(s);
  // Read first: once the value changes, the owner may reuse the signal.
  u32 event = signal->event_mailbox_ptr ? signal->event_id : 0;
  __atomic_fetch_add(&signal->value, amount, __ATOMIC_ACQ_REL);
  fire(d, event);
}

// AMD's vendor packet that waits until (signal & mask) compares with a value. Not in 5.2 headers.
struct BarrierValuePacket {
  uint16_t header;
  uint8_t format;
  hsa_signal_t signal;
  int64_t value, mask;
  u32 condition;
};

bool barrier_is_open(const hsa_barrier_and_packet_t& packet, bool any) {
  int listed = 0, done = 0;
  for (hsa_signal_t s : packet.dep_signal)
    if (s.handle) listed++, done += value_of(s) == 0;
  return done == listed || (any && done > 0);
}

bool barrier_is_open(const BarrierValuePacket& packet) {
  if (packet.format != 2 || !packet.signal.handle) return true;  // format 1 only flushes caches
  int64_t value = value_of(packet.signal) & packet.mask;
  switch (packet.condition) {
    case HSA_SIGNAL_CONDITION_EQ: return value == packet.value;
    case HSA_SIGNAL_CONDITION_NE: return value != packet.value;
    case HSA_SIGNAL_CONDITION_LT: return value < packet.value;
    default: return value >= packet.value;
  }
}

// Only a launch that needs scratch waits for its doorbell, since looking costs a system call.
bool was_rung_for(const Driver& d, const Queue& q, int64_t index) {
  int64_t rung;
  return pread(d.backing, &rung, sizeof rung, q.doorbell) == sizeof rung && rung >= index;
}

// What the command processor puts in queue_inactive_signal. The queue halts until that is 0 again.
constexpr int64_t kNeedScratch = 1, kTakeScratchBack = 512;

// Retires the packet at the head of a compute queue, if it can be. Returns whether it did.
bool step_compute(Driver& d, Queue& q) {
  auto* hsa = reinterpret_cast<amd_queue_t*>(reinterpret_cast<char*>(q.read_index) -
                                             offsetof(amd_queue_t, read_dispatch_id));
  u64 index = load(q.read_index);
  if (index >= load(q.write_index)) return false;
  char* slot = q.ring + index * 64 % q.ring_bytes;
  auto* packet = reinterpret_cast<hsa_kernel_dispatch_packet_t*>(slot);
  u32 type = load(&packet->header) & 0xff;
  if (type == HSA_PACKET_TYPE_INVALID || value_of(hsa->queue_inactive_signal) != 0) return false;

  u64 started = now_ns();
  if (type == HSA_PACKET_TYPE_KERNEL_DISPATCH) {
    if (!q.kernel_started) {
      u64 scratch_per_wave = (load(&hsa->compute_tmpring_size) >> 12 & 0x1fff) * 1024;
      if (packet->private_segment_size * 64ull > scratch_per_wave) {
        if (!was_rung_for(d, q, index)) return false;
        add_and_interrupt(d, hsa->queue_inactive_signal, kNeedScratch);
        return false;
      }
      q.kernel_started = started;
    }
    if (d.kernels_held || started - q.kernel_started < d.kernel_ns) return false;
    started = std::exchange(q.kernel_started, 0);
    run_if_copy_kernel(d, packet->kernel_object, packet->kernarg_address);
    if (packet->private_segment_size && load(&hsa->queue_properties) & AMD_QUEUE_PROPERTIES_USE_SCRATCH_ONCE)
      add_and_interrupt(d, hsa->queue_inactive_signal, kTakeScratchBack);
  } else if (type == HSA_PACKET_TYPE_BARRIER_AND || type == HSA_PACKET_TYPE_BARRIER_OR) {
    if (!barrier_is_open(*reinterpret_cast<hsa_barrier_and_packet_t*>(slot), type == HSA_PACKET_TYPE_BARRIER_OR))
      return false;
  } else if (type == HSA_PACKET_TYPE_VENDOR_SPECIFIC) {
    if (!barrier_is_open(*reinterpret_cast<BarrierValuePacket*>(slot))) return false;
  }

  hsa_signal_t completion = packet->completion_signal;  // the same place in every packet type
  store(&packet->header, HSA_PACKET_TYPE_INVALID);
  store(q.read_index, index + 1);
  if (!completion.handle) return true;
  signal_of(completion)->start_ts = started;
  signal_of(completion)->end_ts = now_ns();
  add_and_interrupt(d, completion, -1);
  return true;
}

// Ringing a doorbell is a plain store that nobody is told of, so this thread polls the queues:
// eagerly after work, then more and more slowly.
void process_queues(Driver* d) {
  pthread_setname_np(pthread_self(), "nullgpu");
  for (u32 idle_rounds = 0;; idle_rounds = std::min(idle_rounds + 1, 1000u)) {
    Lock lock(d->mutex);
    for (auto& [id, q] : d->queues)
      for (int i = 0; i < 1024 && (q.sdma ? step_sdma(*d, q) : step_compute(*d, q)); i++) idle_rounds = 0;
    d->work_expected.wait_for(lock, std::chrono::microseconds(idle_rounds + 1));
  }
}

}  // namespace

int create_queue(Driver& d, kfd_ioctl_create_queue_args& args) {
  u32 gpu = args.gpu_id - kFirstGpuId, id = lowest_free_id(d.queues, 0);
  if (gpu >= kGpus || args.queue_type == KFD_IOC_QUEUE_TYPE_COMPUTE) return EINVAL;  // raw PM4
  if (id >= kQueueLimit) return ENOMEM;
  d.queues[id] = Queue{args.queue_type != KFD_IOC_QUEUE_TYPE_COMPUTE_AQL,
                       reinterpret_cast<char*>(args.ring_base_address), args.ring_size,
                       reinterpret_cast<u64*>(args.read_pointer_address),
                       reinterpret_cast<u64*>(args.write_pointer_address)};
  args.queue_id = id;
  args.doorbell_offset = d.queues[id].doorbell = gpu * kDoorbellStride + id * 8;
  if (int64_t never = -1; pwrite(d.backing, &never, sizeof never, args.doorbell_offset) < 0) return errno;
  if (!std::exchange(d.processor_started, true)) {
    sigset_t all, before;  // the program's POSIX signals must not land on our thread
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    std::thread(process_queues, &d).detach();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
  }
  return 0;
}

}  // namespace nullgpu

void nullgpu_hold_kernels(int hold) {
  nullgpu::Lock lock(nullgpu::driver().mutex);
  nullgpu::driver().kernels_held = hold;
}
