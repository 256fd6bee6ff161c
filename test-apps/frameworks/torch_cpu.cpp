// Stands in for PyTorch's libtorch_cpu.so: operators, and an engine that runs backward on a thread.
#include <semaphore.h>

#include <functional>
#include <thread>

#include "frameworks/torch.h"

static thread_local int graph_task = -1;
// HIP's, where an operator's backward is to forget an event.
int (*create_event)(void**);

namespace at {
struct Tensor {
  void* block;
};
}  // namespace at

namespace torch::autograd {
struct Edge {
  size_t bytes;
};
using Tensors = std::vector<at::Tensor>;

int get_current_graph_task_id() { return graph_task; }

struct Engine {
  Tensors execute(const std::vector<Edge>& roots, const Tensors&, bool, bool, bool, const std::vector<Edge>& outputs);
};

// Like PyTorch's, the thread is started by the first backward, and serves all later ones.
static void on_engine_thread(std::function<void()> work) {
  static sem_t asked, done;
  static std::function<void()>* task;
  [[maybe_unused]] static bool is_started = [] {
    sem_init(&asked, 0, 0), sem_init(&done, 0, 0);
    std::thread([] {
      for (graph_task = 0; sem_wait(&asked) == 0; sem_post(&done)) (*task)();
    }).detach();
    return true;
  }();
  task = &work;
  sem_post(&asked), sem_wait(&done);
}

Tensors Engine::execute(const std::vector<Edge>& roots, const Tensors&, bool, bool, bool, const std::vector<Edge>& outputs) {
  Tensors gradients;
  on_engine_thread([&] {
    gradients.push_back({tensor_new(roots[0].bytes + outputs[0].bytes)});
    void* event;
    if (create_event) create_event(&event);
  });
  return gradients;
}
}  // namespace torch::autograd

extern "C" void* backward(size_t bytes) {
  return torch::autograd::Engine().execute({{bytes / 2}}, {}, false, false, true, {{bytes / 2}})[0].block;
}

__attribute__((noipa)) static void save_for_backward(size_t bytes, void** saved) { *saved = tensor_new(bytes); }

// One operator makes its result, and what the graph saves, at two native sites.
extern "C" void linear(size_t bytes, void** result, void** saved) {
  *result = tensor_new(bytes);
  save_for_backward(bytes, saved);
}

extern "C" void on_the_cpu(size_t bytes) { c10::reportMemoryUsageToProfiler(&bytes, bytes, 0, 0, {0, -1}); }
