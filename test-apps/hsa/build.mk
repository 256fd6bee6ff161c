APPS += hsa/handles hsa/sharing
$(call linked,hsa/handles hsa/sharing): private LINK += $(HSA_LINK)

# Only ROCm 7.2.4's system has LLVM's offload runtime. It has no device library, so there is no target region.
OFFLOAD = $(shell clang-22 -print-resource-dir)/../..
$(OUT)/hip7/hsa/offload $(OUT)/hip7/hsa/offload_with_hip: hsa/offload.c
	@mkdir -p $(@D)
	clang-22 -O1 -g -Wall -Wextra -Werror -fopenmp $(HIP_ARCH) -nogpulib $< -o $@ -Wl,-rpath,$(OFFLOAD) \
	  $(if $(findstring with_hip,$(@F)),-DWITH_HIP $(hip7_LIB))
