// Allocators of the program's own, which declare their blocks. Usage: arena SCENARIO [fixed]
#include <map>
#include <string>
#include <thread>
#include <vector>

#include "common/app.h"
#include "hipleak.h"

// Takes one large chunk at first, adds chunks when it is full, and frees them all in the end.
class Arena {
 public:
  Arena(const char* name, size_t initial) : name_(name) { extend(initial); }

  ~Arena() {
    for (void* chunk : chunks_) MUST(hipFree(chunk));
  }

  char* take(size_t size) {
    for (auto [start, room] : gaps_) {
      if (room < size) continue;
      gaps_.erase(start);
      if (room > size) gaps_[start + size] = room - size;
      hipleak_block_alloc(name_.c_str(), start, size);
      return start;
    }
    extend(size);
    return take(size);
  }

  void give(char* start, size_t size) {
    hipleak_block_free(name_.c_str(), start);
    if (auto next = gaps_.find(start + size); next != gaps_.end()) size += next->second, gaps_.erase(next);
    gaps_[start] = size;
  }

 private:
  void extend(size_t size) {
    void* chunk = nullptr;
    MUST(hipMalloc(&chunk, size));
    chunks_.push_back(chunk);
    gaps_[static_cast<char*>(chunk)] = size;
  }

  std::string name_;
  std::vector<void*> chunks_;
  std::map<char*, size_t> gaps_;
};

SITE void advance_fields(Arena& arena) { arena.give(arena.take(16 * MiB), 16 * MiB); }

SITE void write_plot(Arena& arena, bool fixed) {
  char* averaged = arena.take(4 * MiB);
  if (fixed) arena.give(averaged, 4 * MiB);
}

static void solve(size_t initial, bool fixed) {
  Arena arena("fields", initial);
  for (int step = 0; step < 200; ++step) advance_fields(arena), write_plot(arena, fixed);
}

// The second arena gets the addresses of the first.
static void twice(bool fixed) {
  for (int round = 0; round < 2; ++round) {
    Arena arena("fields", 32 * MiB);
    write_plot(arena, true);
    write_plot(arena, false);
    if (fixed) hipleak_arena_reset("fields");
  }
}

static void never_freed(bool) {
  auto* arena = new Arena("fields", 32 * MiB);
  write_plot(*arena, false);
}

static void reset_of_another(bool) {
  Arena fields("fields", 32 * MiB), particles("particles", 32 * MiB);
  write_plot(fields, false);
  write_plot(particles, false);
  hipleak_arena_reset("fields");
}

SITE void load_mesh(size_t size) {
  void* mesh = nullptr;
  MUST(hipMalloc(&mesh, size));
  MUST(hipFree(mesh));
}

// A chunk is larger than anything that is ever in use.
static void peak_before(bool) {
  load_mesh(40 * MiB);
  Arena arena("fields", 512 * MiB);
  advance_fields(arena);
}

static void peak_between(bool) {
  Arena arena("fields", 512 * MiB);
  load_mesh(40 * MiB);
  advance_fields(arena);
}

static void nested(bool fixed) {
  Arena arena("fields", 32 * MiB);
  char* outer = arena.take(8 * MiB);
  hipleak_block_alloc("inner", outer, MiB);
  if (fixed) hipleak_block_free("inner", outer);
  arena.give(outer, 8 * MiB);
}

SITE void give_twice(Arena& arena, bool fixed) {
  char* block = arena.take(MiB);
  arena.give(block, MiB);
  if (!fixed) hipleak_block_free("fields", block);
}

static void freed_twice(bool fixed) {
  Arena arena("fields", 32 * MiB);
  give_twice(arena, fixed);
  char* block = arena.take(MiB);
  hipleak_arena_reset("fields");
  hipleak_block_free("fields", block);
}

static void checked(bool) {
  Arena arena("fields", 4 * MiB);
  hipleak_mark_t since = hipleak_mark(nullptr);
  advance_fields(arena);
  print_figure("after_growing", hipleak_check(since));
  char* kept = arena.take(MiB);
  print_figure("with_a_block", hipleak_check(since));
  REQUIRE(hipleak_ignore(kept + 100));
  print_figure("with_it_ignored", hipleak_check(since));
  hipleak_block_alloc(nullptr, nullptr, 1);
  hipleak_block_free("no such arena", kept);
  hipleak_arena_reset(nullptr);
}

// More arenas than have names of their own in a report.
static void crowd(bool fixed) {
  std::vector<std::thread> threads;
  for (int thread = 0; thread < 4; ++thread) {
    threads.emplace_back([=] {
      for (int request = 0; request < 50; ++request) {
        std::string name = "request " + std::to_string(thread * 50 + request);
        Arena arena(name.c_str(), 4 * MiB);
        write_plot(arena, false);
        if (fixed || request > 0) hipleak_arena_reset(name.c_str());
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
}

int main(int argc, char** argv) {
  return run_scenario(argc, argv,
                      {{"large", [](bool fixed) { solve(2048 * MiB, fixed); }},
                       {"small", [](bool fixed) { solve(32 * MiB, fixed); }},
                       {"twice", twice},
                       {"never_freed", never_freed},
                       {"reset_of_another", reset_of_another},
                       {"peak_before", peak_before},
                       {"peak_between", peak_between},
                       {"nested", nested},
                       {"freed_twice", freed_twice},
                       {"checked", checked},
                       {"crowd", crowd}});
}
