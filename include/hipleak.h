/* hipleak.h: lets a C or C++ program talk to the hipleak leak detector.
 *
 * There is nothing to link. Without libhipleak.so in the process, every function does nothing.
 * Define HIPLEAK_DISABLE to compile them away. All are thread-safe, keep errno, and call no HIP
 * function; none may be called from a signal handler.
 *
 * SPDX-License-Identifier: MIT
 */
#ifndef HIPLEAK_H
#define HIPLEAK_H

#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef __cplusplus
#define HIPLEAK_NULL_ nullptr
#define HIPLEAK_CAST_(type, value) reinterpret_cast<type>(value)
#else
#define HIPLEAK_NULL_ NULL
#define HIPLEAK_CAST_(type, value) (__extension__(type)(value))
#endif

/* HIPLEAK_FIND_(name, address) sets `address` to an export of the library, or to null. An ordinary
 * weak reference would not do: linkers make it null for good in a program that is not PIE. */
#if defined(HIPLEAK_DISABLE) || !defined(__GLIBC__) || !defined(__x86_64__) || \
    defined(__HIP_DEVICE_COMPILE__)
#define HIPLEAK_FIND_(name, address) address = HIPLEAK_NULL_
#elif __GLIBC__ == 2 && __GLIBC_MINOR__ < 34
/* Here dlsym would need -ldl. A slot of the global offset table is left to the loader. */
#define HIPLEAK_FIND_(name, address)                                                               \
  __asm__(".weak " name "\n\t{movq " name "@GOTPCREL(%%rip), %0|mov %0, [rip + " name "@GOTPCREL]}" \
          : "=r"(address))
#else
#include <dlfcn.h>
static inline void *hipleak_find_(const char *name, void **known) {
  void *address = __atomic_load_n(known, __ATOMIC_RELAXED);
  if (!address) {
    int saved = errno;
    address = dlsym(HIPLEAK_NULL_, name);
    if (!address) {
      dlerror();
      address = known;
    }
    __atomic_store_n(known, address, __ATOMIC_RELAXED);
    errno = saved;
  }
  return address == known ? HIPLEAK_NULL_ : address;
}
#define HIPLEAK_FIND_(name, address)        \
  do {                                      \
    static void *known_;                    \
    address = hipleak_find_(name, &known_); \
  } while (0)
#endif

#define HIPLEAK_FORWARD_(result, name, parameters, arguments, absent) \
  void *address_;                                                     \
  HIPLEAK_FIND_("hipleak_v1_" name, address_);                        \
  return address_ ? HIPLEAK_CAST_(result(*) parameters, address_) arguments : (absent)

/* Keeps the call before it from becoming a jump, which would take its caller off the stack. */
#ifdef __GNUC__
#define HIPLEAK_KEEP_FRAME_ __asm__ volatile("")
#else
#define HIPLEAK_KEEP_FRAME_ (void)0
#endif

/* A point in the order in which the process makes handles. */
typedef uint64_t hipleak_mark_t;
#define HIPLEAK_START UINT64_C(0)
#define HIPLEAK_NOW UINT64_MAX

typedef uint32_t hipleak_scope_t;

/* What a check returns, apart from a positive number of leaked handles. */
enum {
  HIPLEAK_CLEAN = 0,       /* nothing leaked, and hipleak saw everything */
  HIPLEAK_INCOMPLETE = -1, /* nothing is known to have leaked, but hipleak did not see everything */
  HIPLEAK_NO_HIP = -2,     /* hipleak has seen no HIP call in this process */
  HIPLEAK_ABSENT = -3      /* the library is not loaded */
};

/* Whether the library is loaded. */
static inline int hipleak_is_loaded(void) {
  void *address;
  HIPLEAK_FIND_("hipleak_v1_mark", address);
  return address != HIPLEAK_NULL_;
}

/* Marks this moment, to check from later. With a label, such as "step", reports show it too. */
static inline hipleak_mark_t hipleak_mark(const char *label) {
  HIPLEAK_FORWARD_(hipleak_mark_t, "mark", (const char *), (label), HIPLEAK_START);
}

/* Says that start-up is over. Growth is judged from here on, and findings say how many of their
 * handles are older. It hides no leak. Only the first call counts; each returns its mark. */
static inline hipleak_mark_t hipleak_end_warmup(void) {
  HIPLEAK_FORWARD_(hipleak_mark_t, "end_warmup", (void), (), HIPLEAK_START);
}

/* Labels what this thread makes from now on. Give the result to hipleak_scope_end. */
static inline hipleak_scope_t hipleak_scope_begin(const char *label) {
  HIPLEAK_FORWARD_(hipleak_scope_t, "scope_begin", (const char *), (label), 0u);
}

/* Brings back the label that this thread had before the matching hipleak_scope_begin. */
static inline void hipleak_scope_end(hipleak_scope_t outer) {
  void *address;
  HIPLEAK_FIND_("hipleak_v1_scope_end", address);
  if (address) HIPLEAK_CAST_(void (*)(hipleak_scope_t), address)(outer);
}

/* Never reports this live handle, or the block that this pointer is in. Returns whether there is one. */
static inline int hipleak_ignore(const void *handle) {
  HIPLEAK_FORWARD_(int, "ignore", (const void *), (handle), 0);
}

/* For a program's own allocator, which carves blocks from memory that it got from HIP. `arena` is its
 * name, compared as text. Declare each block once it is handed out. A block that is still live at
 * exit, or when the memory under it is freed, is a leak. A null pointer is ignored. */
static inline void hipleak_block_alloc(const char *arena, const void *pointer, size_t bytes) {
  void *address;
  HIPLEAK_FIND_("hipleak_v1_block_alloc", address);
  if (address) HIPLEAK_CAST_(void (*)(const char *, const void *, size_t), address)(arena, pointer, bytes);
  HIPLEAK_KEEP_FRAME_;
}

/* Call it before the block can be handed out again. A second free is a misuse. Any other pointer that
 * is no live block is ignored, as after a reset. */
static inline void hipleak_block_free(const char *arena, const void *pointer) {
  void *address;
  HIPLEAK_FIND_("hipleak_v1_block_free", address);
  if (address) HIPLEAK_CAST_(void (*)(const char *, const void *), address)(arena, pointer);
  HIPLEAK_KEEP_FRAME_;
}

/* Frees all the arena's blocks at once. Call it before the memory under them is freed. */
static inline void hipleak_arena_reset(const char *arena) {
  void *address;
  HIPLEAK_FIND_("hipleak_v1_arena_reset", address);
  if (address) HIPLEAK_CAST_(void (*)(const char *), address)(arena);
}

/* Counts the handles that any thread made between two marks and that are still live, or returns one
 * of the constants above. A framework's tensor that replaced an older one does not count.
 * Unless `report` is null, it gets a text to free(), or null where the
 * result is HIPLEAK_CLEAN or HIPLEAK_ABSENT. */
static inline int64_t hipleak_check_range(hipleak_mark_t since, hipleak_mark_t until, char **report) {
  if (report) *report = HIPLEAK_NULL_;
  {
    HIPLEAK_FORWARD_(int64_t, "check", (hipleak_mark_t, hipleak_mark_t, char **), (since, until, report),
                     HIPLEAK_ABSENT + INT64_C(0));
  }
}

/* The same from a mark up to now, with the report on stderr. */
static inline int64_t hipleak_check(hipleak_mark_t since) {
  int saved = errno;
  char *report;
  int64_t result = hipleak_check_range(since, HIPLEAK_NOW, &report);
  if (report) fputs(report, stderr);
  free(report);
  errno = saved;
  return result;
}

#ifdef __cplusplus
extern "C++" {
namespace hipleak {

/* Labels what this thread makes until the end of the block. */
class Scope {
 public:
  explicit Scope(const char *label) : outer_(hipleak_scope_begin(label)) {}
  ~Scope() { hipleak_scope_end(outer_); }
  Scope(const Scope &) = delete;
  Scope &operator=(const Scope &) = delete;

 private:
  hipleak_scope_t outer_;
};

} /* namespace hipleak */
}
#endif

#endif
