// KFD events, on which the runtime's threads block.

#include <vector>

#include "driver.h"

namespace nullgpu {

void fire(Driver& d, u32 id) {
  auto it = d.events.find(id);
  if (it == d.events.end()) return;
  it->second.set = true;
  it->second.age++;
  d.event_fired.notify_all();
}

int create_event(Driver& d, kfd_ioctl_create_event_args& args) {
  bool signal = args.event_type == KFD_IOC_EVENT_SIGNAL || args.event_type == KFD_IOC_EVENT_DEBUG_EVENT;
  u32 id = lowest_free_id(d.events, signal ? 1 : 1u << 30);
  if (signal && id >= kSignalEventLimit) return ENOMEM;
  d.events[id] = Event{args.auto_reset != 0};
  args.event_id = args.event_trigger_data = args.event_slot_index = id;
  args.event_page_offset = signal;  // not zero, or the signal gets no mailbox and no interrupts
  return 0;
}

int wait_for_events(Driver& d, Lock& lock, kfd_ioctl_wait_events_args& args) {
  auto* items = reinterpret_cast<kfd_event_data*>(args.events_ptr);
  // From KFD 1.14 an item begins with the age that the caller last saw, or 0 if it doesn't care.
  auto callers_age = [&](u32 i) { u64 age; memcpy(&age, &items[i], sizeof age); return age; };
  std::vector<u64> seen(args.num_events);
  for (u32 i = 0; i < args.num_events; i++) {
    auto it = d.events.find(items[i].event_id);
    if (it == d.events.end()) return EINVAL;
    seen[i] = callers_age(i) ? callers_age(i) : it->second.age;
  }
  auto fired = [&](u32 i) {
    auto it = d.events.find(items[i].event_id);
    return it == d.events.end() || it->second.set || it->second.age != seen[i];
  };
  auto satisfied = [&] {
    u32 count = 0;
    for (u32 i = 0; i < args.num_events; i++) count += fired(i);
    return args.wait_for_all ? count == args.num_events : count > 0;
  };
  d.work_expected.notify_one();
  if (!d.event_fired.wait_for(lock, std::chrono::milliseconds(args.timeout), satisfied)) {
    args.wait_result = KFD_IOC_WAIT_RESULT_TIMEOUT;
    return 0;
  }
  for (u32 i = 0; i < args.num_events; i++) {
    auto it = d.events.find(items[i].event_id);
    if (it == d.events.end()) return EIO;
    if (it->second.auto_reset) it->second.set = false;
    if (callers_age(i)) memcpy(&items[i], &it->second.age, sizeof(u64));
  }
  args.wait_result = KFD_IOC_WAIT_RESULT_COMPLETE;
  return 0;
}

}  // namespace nullgpu
