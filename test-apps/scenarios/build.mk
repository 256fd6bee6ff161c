APPS += $(addprefix scenarios/, \
  frames frames_clang frames_stripped graphs ipc kinds leaks mipmaps misuse ownership pools random streams)
TARGETS += $(OUT)/mock/scenarios/interop $(OUT)/mock/scenarios/mipmaps

$(call linked,$(addprefix scenarios/,graphs misuse ownership pools streams)): $(OBJ)/common/kernel.o

$(OBJ)/scenarios/frames.o $(OBJ)/scenarios/frames_clang.o: FLAGS += -fomit-frame-pointer
$(OBJ)/scenarios/frames_clang.o: scenarios/frames.cpp
	$(call compile,$(HIPCC) $(HIP_ARCH) -std=c++17 -x hip)
$(call linked,scenarios/frames_stripped): %_stripped: %
	strip $< -o $@
