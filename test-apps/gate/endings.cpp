// usage: endings HOW
// Ends in one of many ways, with nothing live unless HOW is leak.
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <string>

#include "../include/hipleak.h"
#include "common/app.h"

// As a pool of Python's does, it ends its idle worker with a signal.
static int end_a_worker(char* program, int signal) {
  int ready[2];
  REQUIRE(pipe(ready) == 0);
  const pid_t worker = fork();
  if (worker == 0) {
    REQUIRE(dup2(ready[1], STDOUT_FILENO) >= 0);
    execl(program, program, "idle", nullptr);
    _exit(1);
  }
  char byte;
  REQUIRE(read(ready[0], &byte, 1) == 1 && kill(worker, signal) == 0 && wait(nullptr) == worker);
  return 0;
}

int main(int argc, char** argv) {
  REQUIRE(argc > 1);
  const std::string how = argv[1];
  int devices = 0;
  if (hipGetDeviceCount(&devices) != hipSuccess || devices == 0) return std::puts("skipped") < 0;
  if (how == "pool") return end_a_worker(argv[0], SIGTERM);
  if (how == "lose_worker") return end_a_worker(argv[0], SIGSEGV);

  void* block = nullptr;
  MUST(hipMalloc(&block, KiB));
  if (how == "leak") return 0;
  const bool check_failed = how == "check" && hipleak_check(HIPLEAK_START) != HIPLEAK_CLEAN;
  MUST(hipFree(block));
  if (how == "out_of_memory") REQUIRE(hipMalloc(&block, size_t{1} << 46) != hipSuccess);
  if (how == "abort") std::abort();
  if (how == "kill") raise(SIGKILL);
  if (how == "term") kill(getpid(), SIGTERM);
  if (how == "_exit") _exit(0);
  if (how == "exit_group") syscall(SYS_exit_group, 0);
  if (how == "as_in_go") asm volatile("syscall" : : "a"(SYS_exit_group), "D"(0));
  if (how == "_Exit") std::_Exit(0);
  if (how == "quick_exit") std::quick_exit(0);
  if (how == "exec") execlp("true", "true", nullptr);
  if (how == "failed_exec" && execl("/absent", "absent", nullptr)) std::abort();
  if (how == "idle" && write(STDOUT_FILENO, "\n", 1) == 1) pause();
  return how == "fail" || check_failed;
}
