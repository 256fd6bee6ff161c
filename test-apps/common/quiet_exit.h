// HIP 7 releases finished commands on HSA's event thread, even after a wait for them has returned, and its
// exit handlers do not wait for that thread. A program that ends soon after its last command can so crash.
#pragma once
#include <dlfcn.h>
#include <semaphore.h>

#include "common/app.h"

// Declare one first in `main`, and it waits for that thread when `main` returns.
struct QuietExit {
  ~QuietExit() {
#if defined(__HIP_PLATFORM_AMD__) && HIP_VERSION_MAJOR >= 7
    using RunOnThread = int (*)(void (*)(void*), void*);
    auto run_on_thread = reinterpret_cast<RunOnThread>(dlsym(RTLD_DEFAULT, "hsa_amd_async_function"));
    REQUIRE(run_on_thread);
    static sem_t done;
    sem_init(&done, 0, 0);
    // The thread takes on new handlers along with the first function, and has run them by the second.
    for (int round = 0; round < 2; ++round) {
      if (run_on_thread([](void*) { sem_post(&done); }, nullptr)) return;  // HSA was never started.
      while (sem_wait(&done)) continue;
    }
#endif
  }
};
