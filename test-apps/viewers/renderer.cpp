// A renderer's main loop, with something for every part of the HTML report. It needs mipmaps and a
// device of 1 GiB, which it fills.
#include <unistd.h>

#include <deque>
#include <vector>

#include "../include/hipleak.h"
#include "scenarios/shapes.h"

constexpr int FRAMES = 240;

SITE void* upload_geometry(size_t bytes) {
  void* vertices;
  MUST(hipMalloc(&vertices, bytes));
  return vertices;
}

SITE void* build_bvh(size_t bytes) {
  void* nodes;
  MUST(hipMalloc(&nodes, bytes));
  return nodes;
}

SITE void load_scene(std::vector<void*>& scene) {
  for (int mesh = 0; mesh < 12; ++mesh) {
    scene.push_back(upload_geometry(14 * MiB));
    scene.push_back(build_bvh(6 * MiB));
    usleep(12000);
  }
}

SITE hipMipmappedArray_t create_texture() {
  hipMipmappedArray_t texture;
  MUST(hipMallocMipmappedArray(&texture, &FLOAT, {1024, 1024, 0}, 5, 0));
  return texture;
}

SITE void upload_level(hipMipmappedArray_t texture, unsigned level) {
  hipArray_t view;  // Never freed, so it keeps the whole chain in VRAM.
  MUST(hipGetMipmappedArrayLevel(&view, texture, level));
}

SITE void stream_texture() {
  hipMipmappedArray_t texture = create_texture();
  upload_level(texture, 0);
  MUST(hipFreeMipmappedArray(texture));
}

SITE void time_pass() {
  hipEvent_t start;
  MUST(hipEventCreate(&start));
}

SITE void resize_targets(size_t bytes) {
  void* accumulation;
  MUST(hipMalloc(&accumulation, bytes));
}

SITE void read_back() {
  void* pixels;
  MUST(hipHostMalloc(&pixels, 8 * MiB, 0));
}

// Keeps the last frames for a temporal filter, and starts over at each cut.
SITE void keep_history(std::deque<void*>& history, bool is_cut) {
  for (; is_cut && !history.empty(); history.pop_front()) MUST(hipFree(history.front()));
  MUST(hipMalloc(&history.emplace_back(), 3 * MiB));
}

// Does without when there is no room.
SITE void denoise() {
  void* workspace;
  if (hipMalloc(&workspace, 400 * MiB) == hipSuccess) MUST(hipFree(workspace));
}

SITE void render_frame(int frame, std::deque<void*>& history) {
  if (frame % 4 == 0) stream_texture();
  if (frame % 80 == 30) resize_targets(32 * MiB);
  if (frame % 120 == 60) read_back();
  time_pass();
  keep_history(history, frame % 48 == 0);
  if (frame == 185) denoise();
  usleep(5000);
}

int main() {
  std::vector<void*> scene;
  std::deque<void*> history;
  load_scene(scene);
  hipleak_end_warmup();
  for (int frame = 0; frame < FRAMES; ++frame) {
    if (frame == 96) hipleak_mark("second shot");
    render_frame(frame, history);
  }
  for (void* block : history) MUST(hipFree(block));
  for (void* block : scene) MUST(hipFree(block));
  usleep(120000);  // Long enough for a chart to show what is left.
}
