// Leaks through code that it writes at run time, and names that code in a perf map if asked to.
#include <hip/hip_runtime_api.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef hipError_t Allocate(void**, size_t);

int main(int argc, char** argv) {
  // push %rbp; mov %rsp,%rbp; call *%rdx; pop %rbp; ret
  static const unsigned char CALL_THIRD[] = {0x55, 0x48, 0x89, 0xe5, 0xff, 0xd2, 0x5d, 0xc3};
  void* code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (code == MAP_FAILED) return 99;
  memcpy(code, CALL_THIRD, sizeof CALL_THIRD);

  if (argc > 1 && !strcmp(argv[1], "map")) {
    char path[64];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", getpid());
    FILE* map = fopen(path, "w");
    if (!map) return 99;
    fprintf(map, "%lx %zx compiled kernel\n", (unsigned long)code, sizeof CALL_THIRD);
    fclose(map);
  }

  void* block;
  return ((hipError_t(*)(void**, size_t, Allocate*))code)(&block, 64, hipMalloc);
}
