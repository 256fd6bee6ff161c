/* Keeps 1801 bytes, prints "ready", and then prints each signal that it gets, until SIGRTMAX or
   SIGUSR2. SIGTERM keeps its default action. */
#include "hostile/hip_api.h"
#include <signal.h>
#include <unistd.h>

int main(void) {
  alarm(300);
  sigset_t awaited;
  sigemptyset(&awaited);
  const int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGUSR2, SIGABRT, SIGPIPE,
                         SIGXCPU, SIGXFSZ, SIGPWR, SIGIO, SIGRTMIN + 1, SIGRTMAX};
  for (size_t i = 0; i < sizeof numbers / sizeof *numbers; i++) sigaddset(&awaited, numbers[i]);
  REQUIRE(sigprocmask(SIG_BLOCK, &awaited, NULL) == 0);

  FREE_ONE_LEAK_ONE(hipMalloc, hipFree, 1801);
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("pid %d\nready\n", getpid());
  for (int number; sigwait(&awaited, &number) == 0 && number != SIGUSR2 && number != SIGRTMAX;)
    printf("got %d\n", number);
}
