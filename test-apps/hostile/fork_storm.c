/* usage: fork_storm exit|_exit|exec BYTES. Forks 200 times while two threads allocate.
   The children make no HIP calls. Exits with 1 if any child hangs or fails. */
#include "hip_api.h"
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { CHILDREN = 200, THREADS = 2, PATIENCE_SECONDS = 20 };

static atomic_bool stop;
/* A child forked during a real runtime's call cannot run that runtime's exit handlers, with or without
   hipleak: it inherits libc's lock on their list, or a container that is half changed. So with `exit`
   the forks fall between calls. survival/forks.c has them fall inside, on the mock. */
static pthread_rwlock_t calls = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
/* The first calls also start the runtime's own threads. */
static pthread_barrier_t warmed_up;

static void allocate_and_free(void) {
  void *block;
  pthread_rwlock_rdlock(&calls);
  HIP(hipMalloc(&block, FREED_BYTES));
  HIP(hipFree(block));
  pthread_rwlock_unlock(&calls);
}

static void *churn(UNUSED void *nothing) {
  allocate_and_free();
  pthread_barrier_wait(&warmed_up);
  while (!stop) allocate_and_free();
  return NULL;
}

static void child(const char *how) {
  if (strcmp(how, "exit") == 0) exit(0);
  if (strcmp(how, "_exit") == 0) _exit(0);
  execlp("true", "true", NULL);
  _exit(99);
}

/* Returns the child's wait status, or -1 after killing a child that outlives the deadline. */
static int reap(pid_t pid, time_t deadline) {
  int status;
  while (waitpid(pid, &status, WNOHANG) == 0) {
    if (time(NULL) > deadline) {
      kill(pid, SIGKILL);
      waitpid(pid, NULL, 0);
      return -1;
    }
    usleep(1000);
  }
  return status;
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  void *held, *leaked; /* Both are live in every child's copy of memory. */
  HIP(hipMalloc(&held, FREED_BYTES));
  HIP(hipMalloc(&leaked, atoi(argv[2])));

  pthread_t threads[THREADS];
  REQUIRE(pthread_barrier_init(&warmed_up, NULL, THREADS + 1) == 0);
  for (int i = 0; i < THREADS; i++) REQUIRE(pthread_create(&threads[i], NULL, churn, NULL) == 0);
  pthread_barrier_wait(&warmed_up);
  pid_t children[CHILDREN];
  int is_between_calls = strcmp(argv[1], "exit") == 0;
  for (int i = 0; i < CHILDREN; i++) {
    if (is_between_calls) pthread_rwlock_wrlock(&calls);
    REQUIRE((children[i] = fork()) >= 0);
    if (children[i] == 0) child(argv[1]);
    if (is_between_calls) pthread_rwlock_unlock(&calls);
  }
  stop = 1;
  for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);

  int hung = 0, failed = 0;
  time_t deadline = time(NULL) + PATIENCE_SECONDS;
  for (int i = 0; i < CHILDREN; i++) {
    int status = reap(children[i], deadline);
    hung += status == -1;
    failed += status > 0;
  }
  HIP(hipFree(held));
  printf("%d children, %d hung, %d failed\n", CHILDREN, hung, failed);
  return hung || failed;
}
