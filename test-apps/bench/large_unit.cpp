// One translation unit of the large program, with the debug data of template-heavy C++.
#include <functional>
#include <map>
#include <regex>
#include <unordered_map>

#include "hostile/hip_api.h"

static void leak_per_word(const std::string &text) {
  std::unordered_map<std::string, std::map<int, std::function<void()>>> actions;
  std::regex word("[a-z]+");
  for (std::sregex_iterator match(text.begin(), text.end(), word), end; match != end; ++match) {
    actions[match->str()][match->position()] = [] {
      void *block;
      HIP(hipMalloc(&block, 64));
    };
  }
  for (auto &[name, by_position] : actions)
    for (auto &[position, action] : by_position) action();
}

// The linker gathers one of these from each copy of the unit.
__attribute__((used, section("units"))) static void (*entry)(const std::string &) = leak_per_word;
