APPS += $(addprefix scenarios/, \
  bindings graphs hooked ipc kinds leaks mipmaps misuse ownership pools random refusals streams)
TARGETS += $(addprefix $(OUT)/mock/scenarios/,interop mipmaps)

$(call linked,$(addprefix scenarios/,graphs misuse ownership pools streams)): $(OBJ)/common/kernel.o
# From HIP 7, the run-time compiler has only its own library.
$(OUT)/hip7/scenarios/kinds: LINK += -lhiprtc
