// Stream capture, graph memory and user objects. All but `capture` and `callback_creates` need HIP 6.
#include "shapes.h"

constexpr size_t BYTES = 16 * MiB;
static hipStream_t stream;

static void begin_capture() { MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal)); }

SITE hipGraph_t end_capture() {
  hipGraph_t graph;
  MUST(hipStreamEndCapture(stream, &graph));
  return graph;
}

SITE void* allocate_on(hipStream_t on) {
  void* block;
  MUST(hipMallocAsync(&block, BYTES, on));
  return block;
}

// Launches a graph, and destroys it with its executable.
static void launch(hipGraph_t graph, int times, unsigned flags = 0) {
  hipGraphExec_t executable;
  MUST(hipGraphInstantiateWithFlags(&executable, graph, flags));
  MUST(hipGraphDestroy(graph));
  for (int i = 0; i < times; ++i) {
    MUST(hipGraphLaunch(executable, stream));
    MUST(hipStreamSynchronize(stream));
  }
  MUST(hipGraphExecDestroy(executable));
}

static void capture(bool fixed) {
  begin_capture();
  MUST(launch_kernel(stream));
  hipGraph_t graph = end_capture();
  if (fixed) MUST(hipGraphDestroy(graph));
}

SITE void capture_to_graph(bool fixed) {
  hipGraph_t graph;
  MUST(hipGraphCreate(&graph, 0));
  MUST(hipStreamBeginCaptureToGraph(stream, graph, nullptr, nullptr, 0, hipStreamCaptureModeGlobal));
  MUST(launch_kernel(stream));
  REQUIRE(end_capture() == graph);
  if (fixed) MUST(hipGraphDestroy(graph));
}

static void captured_pair(bool) {
  begin_capture();
  MUST(hipFreeAsync(allocate_on(stream), stream));
  launch(end_capture(), 3);
}

static void captured_allocation(int launches, unsigned flags, bool free_it) {
  begin_capture();
  void* block = allocate_on(stream);
  launch(end_capture(), launches, flags);
  if (free_it) MUST(hipFree(block));
}

// The allocation is made on a stream that joined the capture, and the graph is never launched.
static void forked_capture(bool) {
  hipStream_t side;
  hipEvent_t fork, join;
  MUST(hipStreamCreate(&side));
  MUST(hipEventCreate(&fork));
  MUST(hipEventCreate(&join));
  begin_capture();
  MUST(launch_kernel(stream));
  MUST(hipEventRecord(fork, stream));
  MUST(hipStreamWaitEvent(side, fork, 0));
  allocate_on(side);
  MUST(hipEventRecord(join, side));
  MUST(hipStreamWaitEvent(stream, join, 0));
  MUST(hipGraphDestroy(end_capture()));
  MUST(hipFreeAsync(allocate_on(side), side));  // The capture is over, so these two act at once.
  MUST(hipEventDestroy(fork));
  MUST(hipEventDestroy(join));
  MUST(hipStreamDestroy(side));
}

SITE void allocation_node(bool fixed) {
  hipGraph_t graph;
  hipGraphNode_t allocation, release;
  hipMemAllocNodeParams parameters = {};
  parameters.poolProps = pool_on(0);
  parameters.bytesize = BYTES;
  MUST(hipGraphCreate(&graph, 0));
  MUST(hipGraphAddMemAllocNode(&allocation, graph, nullptr, 0, &parameters));
  if (fixed) MUST(hipGraphAddMemFreeNode(&release, graph, &allocation, 1, parameters.dptr));
  launch(graph, 1);
}

// The same through the calls that take a structure: hipGraphNodeParams and hipGraphInstantiateParams.
SITE void generic_nodes(bool fixed) {
  constexpr int ALLOCATES = 10, FREES = 11;
  struct {
    int type, reserved[3];
    union {
      hipMemAllocNodeParams allocation;
      void* freed;
      char whole[256];
    };
  } node = {};
  node.type = ALLOCATES;
  node.allocation.poolProps = pool_on(0);
  node.allocation.bytesize = BYTES;
  hipGraph_t graph;
  hipGraphNode_t allocation, release;
  MUST(hipGraphCreate(&graph, 0));
  MUST(add_any_node(&allocation, graph, nullptr, 0, &node));
  node.type = FREES;
  node.freed = node.allocation.dptr;
  if (fixed) MUST(add_any_node(&release, graph, &allocation, 1, &node));
  uint64_t parameters[4] = {};
  hipGraphExec_t executable;
  MUST(instantiate_with_parameters(&executable, graph, parameters));
  MUST(hipGraphLaunch(executable, stream));
  MUST(hipStreamSynchronize(stream));
  MUST(hipGraphExecDestroy(executable));
  MUST(hipGraphDestroy(graph));
}

// Captures an allocation on the per-thread stream, and never launches it.
SITE void per_thread_capture(bool fixed) {
  hipGraph_t graph;
  MUST(begin_capture_per_thread(nullptr, hipStreamCaptureModeGlobal));
  allocate_on(hipStreamPerThread);
  MUST(end_capture_per_thread(nullptr, &graph));
  if (fixed) MUST(hipGraphDestroy(graph));
}

static void freed_by_other_graph(bool fixed) {
  begin_capture();
  void* block = allocate_on(stream);
  launch(end_capture(), 1);
  begin_capture();
  MUST(hipFreeAsync(block, stream));
  launch(end_capture(), fixed ? 1 : 0);
}

static void child_graph(bool fixed) {
  auto launch_as_child = [](hipGraph_t child) {
    hipGraph_t graph;
    hipGraphNode_t node;
    MUST(hipGraphCreate(&graph, 0));
    MUST(hipGraphAddChildGraphNode(&node, graph, nullptr, 0, child));
    launch(graph, 1);
    MUST(hipGraphDestroy(child));
  };
  begin_capture();
  void* block = allocate_on(stream);
  launch_as_child(end_capture());
  if (!fixed) return;
  begin_capture();
  MUST(hipFreeAsync(block, stream));
  launch_as_child(end_capture());
}

// A new event takes the address of one that was in the capture, and so joins no stream to it.
static void recycled_event(bool fixed) {
  hipStream_t side;
  hipEvent_t captured = nullptr, fresh;
  MUST(hipStreamCreate(&side));
  MUST(hipEventCreate(&fresh));
  MUST(hipStreamBeginCapture(stream, hipStreamCaptureModeRelaxed));
  // The heap does not always give the address back at once.
  for (int tries = 0; fresh != captured; ++tries) {
    REQUIRE(tries < 100);
    captured = fresh;
    MUST(hipEventRecord(captured, stream));
    MUST(hipEventDestroy(captured));
    MUST(hipEventCreate(&fresh));
  }
  MUST(hipStreamWaitEvent(side, fresh, 0));
  void* block = allocate_on(side);
  MUST(hipGraphDestroy(end_capture()));
  if (fixed) MUST(hipFree(block));
  MUST(hipEventDestroy(fresh));
  MUST(hipStreamDestroy(side));
}

// The callback ends in a jump to HIP, so the call seems to come from the runtime.
static void callback_creates(bool fixed) {
  static hipEvent_t event;
  auto create = [](hipStream_t, hipError_t, void*) { (void)hipEventCreate(&event); };
  MUST(hipStreamAddCallback(stream, create, nullptr, 0));
  MUST(hipStreamSynchronize(stream));
  if (fixed) MUST(hipEventDestroy(event));
}

static int destroyed;

SITE hipUserObject_t make_object(unsigned references) {
  hipUserObject_t object;
  MUST(hipUserObjectCreate(&object, &destroyed, [](void*) { ++destroyed; }, references, 1));
  return object;
}

static void counted_object(bool fixed) {
  hipUserObject_t object = make_object(2);
  MUST(hipUserObjectRetain(object, 3));
  MUST(hipUserObjectRelease(object, 4));
  if (fixed) MUST(hipUserObjectRelease(object, 1));
  print_figure("destroyed", destroyed);
}

// The graph adds a reference of its own or, if fixed, takes over the caller's.
static void object_in_graph(bool fixed) {
  hipGraph_t graph;
  MUST(hipGraphCreate(&graph, 0));
  MUST(hipGraphRetainUserObject(graph, make_object(1), 1, fixed ? 1 : 0));
  MUST(hipGraphDestroy(graph));
  print_figure("destroyed", destroyed);
}

// The object's destructor frees a block, from inside another HIP call.
SITE void object_owns_block(bool fixed) {
  void* block;
  MUST(hipMalloc(&block, BYTES));
  hipUserObject_t object;
  hipHostFn_t keep = [](void*) {}, free_block = [](void* owned) { (void)hipFree(owned); };
  MUST(hipUserObjectCreate(&object, block, fixed ? free_block : keep, 1, 1));
  MUST(hipUserObjectRelease(object, 1));
}

int main(int argc, char** argv) {
  QuietExit quiet_exit;
  constexpr unsigned AUTO_FREE = 1;
  MUST(hipStreamCreate(&stream));
  int status = run_scenario(argc, argv,
                            {{"capture", capture},
                             {"capture_to_graph", capture_to_graph},
                             {"captured_pair", captured_pair},
                             {"never_launched", [](bool) { captured_allocation(0, 0, false); }},
                             {"launched", [](bool fixed) { captured_allocation(1, 0, fixed); }},
                             {"auto_free", [](bool fixed) { captured_allocation(3, AUTO_FREE, fixed); }},
                             {"forked_capture", forked_capture},
                             {"allocation_node", allocation_node},
                             {"generic_nodes", generic_nodes},
                             {"per_thread_capture", per_thread_capture},
                             {"freed_by_other_graph", freed_by_other_graph},
                             {"child_graph", child_graph},
                             {"recycled_event", recycled_event},
                             {"callback_creates", callback_creates},
                             {"counted_object", counted_object},
                             {"object_in_graph", object_in_graph},
                             {"object_owns_block", object_owns_block}});
  MUST(hipStreamDestroy(stream));
  return status;
}
