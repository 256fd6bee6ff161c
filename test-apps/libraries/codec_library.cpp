// A library that hipleak knows nothing of. It is stripped, and makes part of each object on a thread.
#include <thread>

#include "common/app.h"

struct Codec {
  void* frames;
  void* tables;
  hipStream_t stream;
};

extern "C" Codec* codec_open() {
  auto* codec = new Codec;
  std::thread([codec] {
    MUST(hipMalloc(&codec->frames, 8 << 20));
    std::thread([codec] { MUST(hipStreamCreate(&codec->stream)); }).join();
  }).join();
  MUST(hipMalloc(&codec->tables, 1 << 20));
  return codec;
}

extern "C" void codec_close(Codec* codec) {
  MUST(hipStreamDestroy(codec->stream));
  MUST(hipFree(codec->tables));
  MUST(hipFree(codec->frames));
  delete codec;
}

// Each thread starts the next, and the last makes the block.
static void relay(int left, void** block) {
  if (left == 0) MUST(hipMalloc(block, 4096));
  else std::thread(relay, left - 1, block).join();
}

extern "C" void* codec_table() {
  void* block = nullptr;
  relay(20, &block);
  return block;
}
