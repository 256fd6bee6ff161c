UNWIND_SHAPES := shapes shapes_frame_pointers shapes_unoptimised
UNWIND_PLUGINS := plugin_small.so plugin_twin.so plugin_large.so plugin_bare.so plugin_bare_twin.so
UNWIND := $(addprefix unwind/,$(UNWIND_SHAPES) $(UNWIND_PLUGINS) plugin_host)
TARGETS += $(addprefix $(OUT)/mock/,$(UNWIND))

$(OBJ)/unwind/%.o: FLAGS += -fno-optimize-sibling-calls

$(OBJ)/unwind/shapes_frame_pointers.o: unwind/shapes.cpp
	$(call compile,$(CXX) -std=c++17) -fno-omit-frame-pointer -g0
$(OBJ)/unwind/shapes_unoptimised.o: unwind/shapes.cpp
	$(call compile,$(CXX) -std=c++17) -O0 -fno-pic -g0
$(call linked,unwind/shapes_unoptimised): private LINK += -no-pie -Wl,--build-id=none

$(OBJ)/unwind/plugin_small.o $(OBJ)/unwind/plugin_twin.o: unwind/plugin.c
	$(call compile,$(CC)) -DFRAME_BYTES=8
$(OBJ)/unwind/plugin_large.o: unwind/plugin.c
	$(call compile,$(CC)) -DFRAME_BYTES=40

# Without the start files, nothing announces that it was loaded.
$(call linked,unwind/plugin_bare.so unwind/plugin_bare_twin.so): $(OBJ)/unwind/plugin_small.o
	@mkdir -p $(@D)
	$(CC) -shared -nostartfiles $< -o $@ -Wl,--build-id=none

# Empty stand-ins for the maths libraries that CuPy links and cupy_pool.py never calls.
CUPY_LINKS := hipblas.so.0 hipfft.so hiprand.so.1 hipsparse.so.0 rccl.so.1 rocblas.so.0 rocfft.so.0 \
  rocsolver.so.0 rocsparse.so.0 roctx64.so.1
$(OUT)/cupy-stubs:
	@mkdir -p $@
	for name in $(CUPY_LINKS); do $(CC) -shared -x c /dev/null -o $@/lib$$name; done
