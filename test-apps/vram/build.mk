APPS += vram/bursts vram/piles vram/scratch vram/direct vram/direct_user.so vram/scratch_tool.so vram/workloads
APPS += vram/losses vram/other_hsa.so

# HSA's library lies beside HIP's.
HSA_LINK = $(dir $(HIP_LIB))libhsa-runtime64.so.1
$(call linked,vram/scratch vram/direct_user.so): private LINK += $(HSA_LINK)
$(call linked,vram/scratch vram/workloads): $(OBJ)/common/kernel.o

# Under RTLD_DEEPBIND, HSA finds the null GPU only among the plugin's own libraries.
ifneq ($(RUNTIMES),native)
APPS += vram/deep_host vram/deep_plugin.so
$(OBJ)/vram/deep_plugin.o: hostile/plugin.c
	$(call compile,$(CC) -D_GNU_SOURCE)
$(call linked,vram/deep_plugin.so): $(OUT)/libnullgpu.so
$(call linked,vram/deep_plugin.so): private LINK += -Wl,--no-as-needed $(OUT)/libnullgpu.so
endif
