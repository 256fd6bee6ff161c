// usage: codec [late] [fixed]. With `late`, it uses HIP itself before the library does.
#include "common/app.h"

extern "C" {
struct Codec* codec_open();
void codec_close(Codec*);
void* codec_table();
}

SITE void encode(bool fixed) {
  Codec* codec = codec_open();
  if (fixed) codec_close(codec);
}

SITE void look_up(bool fixed) {
  void* table = codec_table();
  if (fixed) MUST(hipFree(table));
}

int main(int argc, char** argv) {
  if (argc > 1 && !strcmp(argv[1], "late")) look_up(true);
  for (int round = 0; round < 3; ++round) encode(wants_fix(argc, argv));
  encode(true);
  look_up(wants_fix(argc, argv));
}
