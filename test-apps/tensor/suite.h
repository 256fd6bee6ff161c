// What the suite's programs share. Each is run as `PROGRAM [copy|borrow] [fixed]`.
#pragma once
#include <cassert>
#include <cstring>

#include "tensor/tensor.h"

using namespace tensor;

struct Settings {
  Assembly mode = Assembly::copy;
  // Whether the test releases the temporaries that its leaky form forgets.
  bool fixed = false;

  bool copies() const { return mode == Assembly::copy; }
};

#define TEST(name)                                                            \
  extern "C" void name(const Settings& settings);                             \
  int main(int argc, char** argv) {                                           \
    Settings settings;                                                        \
    for (int i = 1; i < argc; ++i) {                                          \
      if (!std::strcmp(argv[i], "borrow")) settings.mode = Assembly::borrow;  \
      if (!std::strcmp(argv[i], "fixed")) settings.fixed = true;              \
    }                                                                         \
    name(settings);                                                           \
  }                                                                           \
  void name([[maybe_unused]] const Settings& settings)
