/* Leaks one block, and prints libgcc's view of its stack: "SIZE MODULE+OFFSET...", from the probe's
   caller outward. The size is a serial number, by which a test finds the recorded stack. */
#include "hostile/hip_api.h"
#include <dlfcn.h>
#include <link.h>
#include <string.h>
#include <unwind.h>

enum { MAX_FRAMES = 1024 };

struct trace {
  int count, limit;
  uintptr_t frames[MAX_FRAMES];
};

static _Unwind_Reason_Code add_frame(struct _Unwind_Context *context, void *argument) {
  struct trace *trace = (struct trace *)argument;
  int interrupted = 0;
  uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
  /* A recording stores an interrupted instruction as the return address just past its first byte. */
  if (address) trace->frames[trace->count++] = address + interrupted;
  return trace->count < trace->limit ? _URC_NO_REASON : _URC_END_OF_STACK;
}

static void print_frame(uintptr_t address) {
  Dl_info info;
  struct link_map *module = NULL;
  if (dladdr1((void *)(address - 1), &info, (void **)&module, RTLD_DL_LINKMAP)) {
    char *path = realpath(module->l_name[0] ? module->l_name : "/proc/self/exe", NULL);
    printf(" %s+%lx", basename(path ? path : module->l_name), address - module->l_addr);
    free(path);
  } else {
    printf(" +%lx", address);
  }
}

/* `limit` keeps libgcc from a frame on which it would crash. */
FRAME static void probe_within(int limit) {
  static size_t serial;
  size_t bytes = __atomic_add_fetch(&serial, 1, __ATOMIC_RELAXED);
  void *block;
  HIP(hipMalloc(&block, bytes));

  struct trace *trace = (struct trace *)malloc(sizeof *trace);
  trace->count = 0;
  trace->limit = limit;
  _Unwind_Backtrace(add_frame, trace);
  flockfile(stdout);
  printf("%zu", bytes);
  for (int i = 1; i < trace->count; i++) print_frame(trace->frames[i]);
  printf("\n");
  fflush(stdout);
  funlockfile(stdout);
  free(trace);
}

FRAME static void probe(void) { probe_within(MAX_FRAMES); }
