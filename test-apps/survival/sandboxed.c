/* usage: sandboxed prctl|seccomp kill|errno early|late openat|fallocate|mmap|ptrace|most
   Forbids that call, or all but what it needs itself, before or after its first HIP call. Then it has
   many events live for a while, and leaks 2101 bytes. */
#include "hostile/hip_api.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { EVENTS = 20000 };

#define IS(word, text) (strcmp(word, text) == 0)
#define LOAD_CALL BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0)
#define ANSWER(action) BPF_STMT(BPF_RET, action)
#define IF_CALL(number, action) BPF_JUMP(BPF_JMP | BPF_JEQ, number, 0, 1), ANSWER(action)
#define ALLOW(name) IF_CALL(SYS_##name, SECCOMP_RET_ALLOW)
#define PROGRAM(steps) (struct sock_fprog){sizeof steps / sizeof *steps, steps}

static void forbid(const char *way, const char *penalty, const char *call) {
  unsigned action = IS(penalty, "kill") ? SECCOMP_RET_KILL_PROCESS : SECCOMP_RET_ERRNO | EPERM;
  int number = IS(call, "openat") ? SYS_openat : IS(call, "fallocate") ? SYS_fallocate : IS(call, "mmap") ? SYS_mmap : SYS_ptrace;
  struct sock_filter one[] = {LOAD_CALL, IF_CALL(number, action), ANSWER(SECCOMP_RET_ALLOW)};
  struct sock_filter most[] = {LOAD_CALL, ALLOW(brk), ALLOW(write), ALLOW(exit_group), ANSWER(action)};
  struct sock_fprog filter = IS(call, "most") ? PROGRAM(most) : PROGRAM(one);
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  /* So libseccomp finds out what the kernel can do. */
  REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, NULL) == -1 && errno == EFAULT);
  if (IS(way, "prctl")) REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  else REQUIRE(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &filter) == 0);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 5);
  hipEvent_t *events = calloc(EVENTS, sizeof *events);
  if (IS(argv[3], "late")) HIP(hipEventCreate(events));
  forbid(argv[1], argv[2], argv[4]);
  for (int i = IS(argv[3], "late"); i < EVENTS; i++) HIP(hipEventCreate(&events[i]));
  for (int i = 0; i < EVENTS; i++) HIP(hipEventDestroy(events[i]));
  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 2101);
  REQUIRE(write(STDOUT_FILENO, "finished\n", 9) == 9);
}
