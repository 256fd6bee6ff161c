// What the C++ test apps share, whichever runtime they call.
#pragma once
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

// An allocation site keeps its own frame and an undecorated name at every optimisation level.
#ifdef __clang__
#define SITE extern "C" __attribute__((noinline))
#else
#define SITE extern "C" __attribute__((noipa))
#endif

// Status 77 tells a refusal by the runtime apart from a crash or a detector's verdict.
#define MUST(call)                                                                      \
  do {                                                                                  \
    if (int status_ = (call)) {                                                         \
      std::fprintf(stderr, "%s:%d: %s gives %d\n", __FILE__, __LINE__, #call, status_); \
      std::exit(77);                                                                    \
    }                                                                                   \
  } while (0)

// Status 99 means that one of the program's own checks failed.
#define REQUIRE(condition)                                                          \
  do {                                                                              \
    if (!(condition)) {                                                             \
      std::fprintf(stderr, "%s:%d: not true: %s\n", __FILE__, __LINE__, #condition); \
      std::exit(99);                                                                \
    }                                                                               \
  } while (0)

constexpr size_t KiB = 1024, MiB = 1024 * KiB;

// Whether the last argument is `fixed`, which asks for the form of a program that does not leak.
inline bool wants_fix(int argc, char** argv) { return argc > 1 && !std::strcmp(argv[argc - 1], "fixed"); }

// Tells the test one of the program's own measurements, as a line `NAME VALUE`.
inline void print_figure(const char* name, long long value) { std::printf("%s %lld\n", name, value); }

struct Scenario {
  const char* name;
  void (*run)(bool fixed);
};

// The body of `main` for a program whose usage is `PROGRAM SCENARIO [fixed]`.
inline int run_scenario(int argc, char** argv, std::initializer_list<Scenario> scenarios) {
  for (const Scenario& scenario : scenarios) {
    if (argc < 2 || std::strcmp(argv[1], scenario.name)) continue;
    scenario.run(wants_fix(argc, argv));
    return 0;
  }
  std::fprintf(stderr, "usage: %s SCENARIO [fixed]\nscenarios:", argv[0]);
  for (const Scenario& scenario : scenarios) std::fprintf(stderr, " %s", scenario.name);
  std::fputc('\n', stderr);
  return 2;
}
