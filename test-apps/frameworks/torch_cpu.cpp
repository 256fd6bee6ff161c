// Stands in for PyTorch's libtorch_cpu.so: operators, and an engine that runs backward on a thread.
#include <thread>

#include "frameworks/torch.h"

static thread_local int graph_task = -1;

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

Tensors Engine::execute(const std::vector<Edge>& roots, const Tensors&, bool, bool, bool, const std::vector<Edge>& outputs) {
  Tensors gradients;
  std::thread([&] {
    graph_task = 0;
    gradients.push_back({tensor_new(roots[0].bytes + outputs[0].bytes)});
  }).join();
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
