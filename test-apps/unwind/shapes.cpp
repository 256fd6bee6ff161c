// usage: shapes SHAPE
// Calls the probe from stacks of many shapes. It is built with several sets of compiler flags.
#include "probe.h"

#include <alloca.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <functional>
#include <map>
#include <random>
#include <string>
#include <thread>

extern "C" void __register_frame(void *entries);

namespace {

using Callback = void (*)();
thread_local std::minstd_rand dice;

void keep(void *memory) { asm volatile("" : : "r"(memory) : "memory"); }

char *map_pages(size_t bytes, int protection = PROT_READ | PROT_WRITE) {
  void *start = mmap(nullptr, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  REQUIRE(start != MAP_FAILED);
  return static_cast<char *>(start);
}

// A stack between two pages that cannot be read.
char *guarded_stack(size_t bytes) {
  char *start = map_pages(bytes + 2 * 4096, PROT_NONE) + 4096;
  REQUIRE(mprotect(start, bytes, PROT_READ | PROT_WRITE) == 0);
  return start;
}

// Copies machine code that calls its argument into no module, as a JIT compiler does.
void (*compile(bool registered))(Callback) {
  // sub $24,%rsp; call *%rdi; add $24,%rsp; ret
  const uint8_t code[] = {0x48, 0x83, 0xec, 0x18, 0xff, 0xd7, 0x48, 0x83, 0xc4, 0x18, 0xc3};
  struct __attribute__((packed)) {
    uint32_t cie_length = 20, cie_id = 0;
    uint8_t cie[16] = {1, 'z', 'R', 0, 1, 0x78, 16, 1, 0, 0x0c, 7, 8, 0x90, 1};
    uint32_t fde_length = 28, to_cie = 28;
    uint64_t start = 0, length = sizeof code;
    uint8_t fde[8] = {0, 0x44, 0x0e, 32};
    uint32_t end = 0;
  } entries;
  char *page = map_pages(4096, PROT_READ | PROT_WRITE | PROT_EXEC);
  entries.start = reinterpret_cast<uintptr_t>(page);
  memcpy(page, code, sizeof code);
  memcpy(page + 64, &entries, sizeof entries);
  if (registered) __register_frame(page + 64);
  return reinterpret_cast<void (*)(Callback)>(page);
}

// A random walk over frames of every kind. Each probe shares a random outer part with the last.
thread_local int calls_left, depth;
thread_local unsigned kinds;
void wander();

FRAME void plain() { wander(); }
FRAME void plain_twin() { wander(); }
FRAME void large() {
  char buffer[70000];
  keep(buffer);
  wander();
}
// Few sizes, so that different stacks often put equal frames at equal addresses.
FRAME void variable() {
  keep(alloca(16 + dice() % 3 * 16));
  wander();
}
FRAME void data_in_rbp() {
  unsigned long a = dice(), b = dice(), c = dice(), d = dice(), e = dice(), f = dice();
  wander();
  asm volatile("" : : "r"(a), "r"(b), "r"(c), "r"(d), "r"(e), "r"(f));
}
FRAME void aligned() {
  alignas(128) char buffer[128];
  keep(buffer);
  wander();
}
FRAME void through_libc() {
  int pair[2] = {};
  qsort(pair, 2, sizeof *pair, [](const void *, const void *) { return wander(), 0; });
}
FRAME void while_handling() {
  try {
    throw 1;
  } catch (int) {
    wander();
  }
}
// gcc finds this frame's caller through an expression.
FRAME void aligned_and_variable() {
  alignas(128) char buffer[128];
  keep(buffer);
  keep(alloca(16 + dice() % 64));
  wander();
}
FRAME void through_jit() {
  static auto compiled = compile(true);
  compiled(wander);
}
FRAME void through_signal() { raise(SIGUSR1); }

constexpr unsigned COMMON_KINDS = 8;
const Callback KINDS[] = {plain,        plain_twin,     large,
                          variable,     data_in_rbp,    aligned,
                          through_libc, while_handling, aligned_and_variable,
                          through_jit,  through_signal};

FRAME void wander() {
  depth++;
  do {
    if (depth > 12 || dice() % 4 == 0) {
      calls_left--;
      probe();
    } else {
      KINDS[dice() % kinds]();
    }
  } while (calls_left > 0 && (depth == 1 || dice() % 3 == 0));
  depth--;
}

void handle(int number, void (*handler)(int), int flags = 0) {
  struct sigaction action = {};
  action.sa_handler = handler;
  action.sa_flags = SA_NODEFER | flags;
  REQUIRE(sigaction(number, &action, nullptr) == 0);
}

void wander_among(unsigned kind_count, unsigned seed, int calls) {
  handle(SIGUSR1, [](int) { wander(); });
  kinds = kind_count;
  dice.seed(seed);
  calls_left = calls;
  wander();
}

void threads() {
  for (unsigned round = 0; round < 3; round++) {
    std::thread first(wander_among, COMMON_KINDS, 10 + round, 100);
    std::thread second(wander_among, std::size(KINDS), 20 + round, 100);
    first.join();
    second.join();
  }
}

void use_alternate_stack() {
  stack_t stack = {guarded_stack(64 << 10), 0, 64 << 10};
  REQUIRE(sigaltstack(&stack, nullptr) == 0);
}

void alternate_stack() {
  use_alternate_stack();
  handle(SIGUSR2, [](int) { probe(); }, SA_ONSTACK);
  for (int i = 0; i < 3; i++) {
    probe();
    raise(SIGUSR2);
  }
}

void call_into_nothing() {
  use_alternate_stack();
  handle(SIGSEGV, [](int) { probe_within(3), exit(0); }, SA_ONSTACK);
  reinterpret_cast<Callback>(map_pages(4096, PROT_NONE))();
}

// The fiber's stack is gone before the last probe.
FRAME void run_fiber(size_t bytes) {
  static ucontext_t scheduler, fiber;
  REQUIRE(getcontext(&fiber) == 0);
  fiber.uc_stack = {guarded_stack(bytes), 0, bytes};
  fiber.uc_link = &scheduler;
  makecontext(&fiber, [] { probe(), probe(); }, 0);
  REQUIRE(swapcontext(&scheduler, &fiber) == 0);
  REQUIRE(mprotect(fiber.uc_stack.ss_sp, bytes, PROT_NONE) == 0);
  probe();
}

// Switches stacks as hand-written schedulers do, with unwind rules that do not say so.
extern "C" void call_on_stack(Callback callback, void *top);
asm(R"(.pushsection .text
call_on_stack: .cfi_startproc
  push %rbx; .cfi_def_cfa_offset 16
  mov %rsp, %rbx; mov %rsi, %rsp; call *%rdi; mov %rbx, %rsp
  pop %rbx; .cfi_def_cfa_offset 8
  ret; .cfi_endproc
.popsection)");

void wrong_rules() {
  constexpr size_t BYTES = 64 << 10;
  char *top = guarded_stack(BYTES) + BYTES;
  Callback callback = [] { probe_within(2); };
  call_on_stack(callback, top);
  for (uintptr_t rubbish : {uintptr_t(1), uintptr_t(top), ~uintptr_t(0), uintptr_t(&variable) + 40}) {
    std::fill(reinterpret_cast<uintptr_t *>(top - 64), reinterpret_cast<uintptr_t *>(top), rubbish);
    call_on_stack(callback, top - 64);
  }
}

void unregistered_jit() { compile(false)(probe); }

FRAME void recurse(int levels) {
  probe();
  if (levels) recurse(levels - 1);
  probe();
}

struct ProbesAtEnd {
  ~ProbesAtEnd() { probe(); }
};

void endings() {
  static ProbesAtEnd after_main;
  atexit(probe);
  std::thread([] {
    thread_local ProbesAtEnd with_thread;
    probe();
    // This key is younger than the library's, so its destructor runs later.
    pthread_key_t key;
    REQUIRE(pthread_key_create(&key, [](void *) { probe(); }) == 0);
    pthread_setspecific(key, &with_thread);
  }).join();
}

}  // namespace

int main(int argc, char **argv) {
  const std::map<std::string, std::function<void()>> shapes = {
      {"common", [] { wander_among(COMMON_KINDS, 1, 1500); }},
      {"plain", [] { wander_among(5, 2, 1500); }},
      {"unusual", [] { wander_among(std::size(KINDS), 3, 500); }},
      {"threads", threads},
      {"alternate_stack", alternate_stack},
      {"fibers", [] { run_fiber(64 << 10), run_fiber(32 << 10), run_fiber(48 << 10); }},
      {"unregistered_jit", unregistered_jit},
      {"recursion", [] { recurse(150); }},
      {"endings", endings},
      {"call_into_nothing", call_into_nothing},
      {"wrong_rules", wrong_rules},
  };
  REQUIRE(argc == 2);
  shapes.at(argv[1])();
}
