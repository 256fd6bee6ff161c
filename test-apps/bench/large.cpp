// A program with several hundred MB of debug data, which leaks from twenty of its translation units.
#include <string>

extern "C" void (*__start_units[])(const std::string &), (*__stop_units[])(const std::string &);

int main() {
  long units = __stop_units - __start_units;
  for (long leaker = 0; leaker < 20; ++leaker) __start_units[leaker * units / 20]("leak");
}
