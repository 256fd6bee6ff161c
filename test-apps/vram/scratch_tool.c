// Another user of HSA's tools table, which prints each scratch event that it is told of. Like many
// tools, it overwrites the slots and passes nothing on. The HSA 5.2 headers lack these layouts.
#include <hsa/hsa.h>
#include <stdio.h>

enum { API_TABLE_MAJOR = 3, TOOLS_TABLE_WORD = 6, FIRST_SLOT_WORD = 2 };
enum { ALLOCATION_END = 2, FREE_END = 4, RECLAIM_END = 6 };

struct Event {
  uint32_t kind;
  const hsa_queue_t* queue;
  uint32_t flags;
  uint64_t dispatch_id, size;
};

static hsa_status_t print_event(const struct Event* event) {
  const char* name = event->kind == ALLOCATION_END ? "allocate" : event->kind == FREE_END ? "free" : "reclaim";
  dprintf(2, "scratch_tool %s %lu %u %lu\n", name, event->queue->id, event->flags,
          event->kind == ALLOCATION_END ? event->size : 0);
  return HSA_STATUS_SUCCESS;
}

const uint32_t HSA_AMD_TOOL_PRIORITY = 50;

bool OnLoad(void** api_table, uint64_t major) {
  if (major != API_TABLE_MAJOR) return false;
  hsa_status_t (**slots)(const struct Event*) = api_table[TOOLS_TABLE_WORD];
  for (int kind = ALLOCATION_END; kind <= RECLAIM_END; kind += 2) slots[FIRST_SLOT_WORD + kind - 1] = print_event;
  return true;
}
