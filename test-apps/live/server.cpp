// A long-running program that a test steers. It reads `COMMAND NUMBER` pairs from stdin, and prints
// `done COMMAND NUMBER` after each. At the end of its input it exits, and frees nothing.
#include <signal.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <atomic>
#include <deque>
#include <string>
#include <thread>
#include <vector>

#include "common/app.h"

SITE void* load_weights() {
  void* block;
  MUST(hipMalloc(&block, 8 * MiB));
  return block;
}

SITE void* cache_result() {
  void* block;
  MUST(hipMalloc(&block, MiB));
  return block;
}

SITE hipEvent_t time_request() {
  hipEvent_t event;
  MUST(hipEventCreate(&event));
  return event;
}

SITE hipEvent_t fill_left() { return time_request(); }
SITE hipEvent_t fill_right() { return time_request(); }

static std::atomic<bool> stopping;
static std::vector<std::thread> threads;

// Replaces the oldest of `size` events without pause, so that `size` or one fewer are live. The
// ring is filled from the left and the right in turns.
static void churn(long size) {
  std::vector<hipEvent_t> ring;
  for (long made = 0; made < size; made++) ring.push_back(fill_left());
  threads.emplace_back([ring]() mutable {
    for (size_t step = 0; !stopping; step++) {
      hipEvent_t& event = ring[step % ring.size()];
      MUST(hipEventDestroy(event));
      event = step / ring.size() % 2 ? fill_left() : fill_right();
    }
  });
}

// A child that ends with us, and that runs `before_waiting` first.
template <typename Work>
static void start_child(Work before_waiting) {
  if (fork() != 0) return;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  before_waiting();
  for (;;) pause();
}

static void obey(const std::string& command, long number) {
  static std::deque<void*> cache;
  if (command == "device") MUST(hipSetDevice(static_cast<int>(number)));
  if (command == "churn") churn(number);
  if (command == "fork") start_child([] {});
  if (command == "worker" || command == "unwatched") {
    std::string count = std::to_string(number);
    // The null GPU is the last of the preloads.
    const char* null_gpu = std::strrchr(std::getenv("LD_PRELOAD"), ':');
    std::string preload = std::string("LD_PRELOAD=") + (null_gpu ? null_gpu + 1 : "");
    char left_out[] = "HIPLEAK_RUN=";
    char* without_hipleak[] = {preload.data(), left_out, nullptr};
    start_child([&] {
      execle("/proc/self/exe", "worker", count.c_str(), nullptr, command == "worker" ? environ : without_hipleak);
    });
  }
  if (command == "climb") {
    threads.emplace_back([number] {
      for (long made = 0; made < number && !stopping; made++, usleep(100000)) cache_result();
    });
  }
  for (long done = 0; done < number; done++) {
    if (command == "weights") load_weights();
    if (command == "events") time_request();
    if (command == "serve") MUST(hipEventDestroy(time_request()));
    if (command == "cache" || command == "serve") cache.push_back(cache_result());
    if (command == "evict") {
      MUST(hipFree(cache.front()));
      cache.pop_front();
    }
  }
}

int main(int argc, char** argv) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  if (argc > 1) {
    obey("cache", std::atol(argv[1]));
    std::printf("worker has %s\n", argv[1]);
    for (;;) pause();
  }
  char command[32];
  long number;
  while (std::scanf("%31s %ld", command, &number) == 2) {
    obey(command, number);
    std::printf("done %s %ld\n", command, number);
  }
  stopping = true;
  for (std::thread& thread : threads) thread.join();
}
