// The calls that came with HIP 7, or that need its way to share memory.
#include <unistd.h>

#include <fstream>

#include "common/code_object.h"
#include "shapes.h"

static CodeObject image;
static int shared;
static hipJitOption* const no_options = nullptr;

VIA(hipLibraryLoadData, hipLibrary_t, (&made, &image, no_options, nullptr, 0, nullptr, nullptr, 0),
    hipLibraryUnload(made))
VIA(hipLibraryLoadFromFile, hipLibrary_t, (&made, "code.o", no_options, nullptr, 0, nullptr, nullptr, 0),
    hipLibraryUnload(made))
VIA(hipModuleLoadFatBinary, hipModule_t, (&made, &image), hipModuleUnload(made))
VIA(hipLinkCreate, hipLinkState_t, (0, nullptr, nullptr, &made), hipLinkDestroy(made))
VIA(hipMemImportFromShareableHandle, hipMemGenericAllocationHandle_t,
    (&made, reinterpret_cast<void*>(static_cast<uintptr_t>(shared)), hipMemHandleTypePosixFileDescriptor),
    hipMemRelease(made))

int main(int argc, char** argv) {
  hipDeviceProp_t device;
  MUST(hipGetDeviceProperties(&device, 0));
  image = empty_code_object(device.gcnArchName);
  std::ofstream("code.o").write(reinterpret_cast<char*>(&image), sizeof image);

  Hip6AllocationProp properties;
  properties.handle_type = hipMemHandleTypePosixFileDescriptor;
  hipMemGenericAllocationHandle_t memory;
  MUST(hipMemCreate(&memory, 4 * MiB, properties.get(), 0));
  MUST(hipMemExportToShareableHandle(&shared, memory, properties.handle_type, 0));
  for (auto site : {via_hipLibraryLoadData, via_hipLibraryLoadFromFile, via_hipModuleLoadFatBinary, via_hipLinkCreate,
                    via_hipMemImportFromShareableHandle})
    site(wants_fix(argc, argv));
  close(shared);
  MUST(hipMemRelease(memory));
}
