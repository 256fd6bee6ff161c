// What the apps use of HIP on NVIDIA, and Debian's 5.2 headers lack there.
#pragma once
#include <hip/hip_runtime_api.h>

#if HIP_VERSION < 50300000
#define hipMipmappedArray_t cudaMipmappedArray_t
#define hipMallocMipmappedArray(...) hipCUDAErrorTohipError(cudaMallocMipmappedArray(__VA_ARGS__))
#define hipGetMipmappedArrayLevel(...) hipCUDAErrorTohipError(cudaGetMipmappedArrayLevel(__VA_ARGS__))
#define hipFreeMipmappedArray(...) hipCUDAErrorTohipError(cudaFreeMipmappedArray(__VA_ARGS__))
#define hipMemAllocationTypePinned cudaMemAllocationTypePinned
#define hipMemLocationTypeDevice cudaMemLocationTypeDevice
#define hipMemPoolAttrReleaseThreshold cudaMemPoolAttrReleaseThreshold
#define hipMemPoolAttrReservedMemCurrent cudaMemPoolAttrReservedMemCurrent
#define hipMemPoolAttrUsedMemCurrent cudaMemPoolAttrUsedMemCurrent
#define hipMemPoolAttrUsedMemHigh cudaMemPoolAttrUsedMemHigh
#define hipMemPoolReuseAllowOpportunistic cudaMemPoolReuseAllowOpportunistic
#define hipResViewFormatFloat1 cudaResViewFormatFloat1
#endif
