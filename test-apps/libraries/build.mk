# Each uses one of AMD's libraries three times, and forgets to destroy its object unless `fixed`.
# Only ROCm 7.2.4 has them, so the tests of scripts/test-real build them, and `make` alone does not.
$(call linked,libraries/rocblas): LINK += -lrocblas
$(call linked,libraries/hipblaslt): LINK += -lhipblaslt
$(call linked,libraries/rocfft): LINK += -lrocfft
$(call linked,libraries/hiprand): LINK += -lhiprand
$(call linked,libraries/miopen): LINK += -lMIOpen
$(call linked,libraries/rccl): LINK += -lrccl
$(call linked,libraries/ucx): LINK += -lucp

APPS += libraries/codec
$(call linked,libraries/codec_library.so): LINK += -s
$(foreach runtime,$(EVERY_RUNTIME),$(eval $(OUT)/$(runtime)/libraries/codec: $(OUT)/$(runtime)/libraries/codec_library.so))
$(call linked,libraries/codec): private LINK += $(@D)/codec_library.so
