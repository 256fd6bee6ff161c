// Makes 22 streams, whose addresses the runtime recycles. Unless fixed, it leaves one stream, at an
// address that an earlier stream had.
#include <set>

#include "common/app.h"

static std::set<hipStream_t> addresses;
static int made;
static bool leave_one;
static hipStream_t left;

static hipStream_t used(hipStream_t stream) {
  MUST(launch_kernel(stream));
  MUST(hipStreamSynchronize(stream));
  ++made;
  addresses.insert(stream);
  return stream;
}

static void destroy(hipStream_t stream) {
  if (stream != left) MUST(hipStreamDestroy(stream));
}

SITE void in_turn() {
  for (int i = 0; i < 4; ++i) {
    hipStream_t stream;
    MUST(hipStreamCreate(&stream));
    destroy(used(stream));
  }
}

SITE void in_bulk() {
  hipStream_t streams[4];
  for (hipStream_t& stream : streams) MUST(hipStreamCreateWithFlags(&stream, hipStreamDefault));
  for (hipStream_t stream : streams) used(stream);
  for (hipStream_t stream : streams) destroy(stream);
}

SITE void in_pairs() {
  for (int pair = 0; pair < 3; ++pair) {
    hipStream_t streams[2];
    for (hipStream_t& stream : streams) {
      MUST(hipStreamCreateWithPriority(&stream, hipStreamDefault, 0));
      if (leave_one && !left && addresses.count(stream)) left = stream;
      used(stream);
    }
    destroy(streams[pair % 2]);
    destroy(streams[1 - pair % 2]);
  }
}

int main(int argc, char** argv) {
  leave_one = !wants_fix(argc, argv);
  for (int round = 0; round < 2; ++round) in_turn();
  for (int round = 0; round < 2; ++round) in_bulk();
  in_pairs();
  print_figure("streams", made);
  print_figure("addresses", addresses.size());
  print_figure("left", reinterpret_cast<intptr_t>(left));
}
