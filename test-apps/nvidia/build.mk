# Programs for NVIDIA's driver, built with the headers of scripts/needs/pypi.txt. Those in
# $(OUT)/nvidia/mock run on the mocks beside them, and those in $(OUT)/nvidia/real need a GPU.
NVIDIA := $(firstword $(wildcard $(HIPLEAK_TOOLS)/venv/lib/python3*/site-packages/nvidia))
CUDA13 := -isystem $(NVIDIA)/cu13/include
CUDA11 := $(foreach part,runtime nvcc profiler_api,-isystem $(NVIDIA)/cuda_$(part)/include)
HIP_ON_CUDA11 := $(CUDA11) -U__HIP_PLATFORM_AMD__ -D__HIP_PLATFORM_NVIDIA__ -include nvidia/hip_gaps.h
# The wheel of CUDA 12 has the same paths as that of 11, so scripts/test-gpu keeps it apart.
CUDA12_LIB := $(HIPLEAK_TOOLS)/cuda12/nvidia/cuda_runtime/lib
MOCK := $(OUT)/nvidia/mock
REAL := $(OUT)/nvidia/real
HIP_SCENARIOS := mipmaps pools streams

# The options come last, so that they can undo those of FLAGS.
define compile_with
@mkdir -p $(@D)
$(CXX) -std=c++17 $(FLAGS) -Wno-deprecated-declarations $(1) -c $< -o $@
endef

$(OBJ)/nvidia/%.o: nvidia/%.cpp
	$(call compile_with,$(CUDA13))
$(OBJ)/nvidia/cuda11.o: nvidia/program.cpp
	$(call compile_with,$(CUDA11))
$(OBJ)/nvidia/registered.o: nvidia/registered.cpp
	$(call compile_with,$(CUDA11))
$(OBJ)/nvidia/on_amd.o: nvidia/program.cpp
	$(call compile_with,-DON_AMD)
$(OBJ)/nvidia/per_thread.o: nvidia/driver.cpp
	$(call compile_with,$(CUDA13) -DCUDA_API_PER_THREAD_DEFAULT_STREAM)
$(OBJ)/nvidia/hip/%.o: nvidia/%.cpp
	$(call compile_with,$(HIP_ON_CUDA11))
$(OBJ)/nvidia/hip/%.o: scenarios/%.cpp
	$(call compile_with,$(HIP_ON_CUDA11))

# exports.txt has the names of the functions that driver 580 exports. Each that the mock does not define only succeeds.
$(OBJ)/nvidia/stubs.o: nvidia/exports.txt
	@mkdir -p $(@D)
	{ sed 's/.*/__attribute__((weak)) int &(void) { return 0; }/' $<; echo 'const void *const mock_exports[] = {'; \
	  sed 's/.*/"&", &,/' $<; echo '0};'; } | $(CC) -fPIC -x c -c - -o $@
$(MOCK)/libcuda.so.1: $(OBJ)/nvidia/mock_driver.o $(OBJ)/nvidia/stubs.o
	@mkdir -p $(@D)
	$(CXX) -shared $^ -o $@ -Wl,--build-id,-Bsymbolic,-soname,$(@F)

# NVIDIA's runtime has no debug data, and as a shared library no names but its exports.
$(OBJ)/nvidia/mock_runtime.o: FLAGS += -g0
$(MOCK)/libcudart.so.13: $(OBJ)/nvidia/mock_runtime.o | $(MOCK)/libcuda.so.1
	$(CXX) -shared -s $^ -o $@ -Wl,--build-id,-soname,$(@F),-rpath,'$$ORIGIN' -ldl
$(REAL)/libcudart.so.13: $(NVIDIA)/cu13/lib/libcudart.so.13
	install -D $< $@
$(REAL)/libcudart.so.12: $(CUDA12_LIB)/libcudart.so.12
	install -D $< $@
$(REAL)/libcudart.so.11.0: $(NVIDIA)/cuda_runtime/lib/libcudart.so.11.0
	install -D $< $@

NVIDIA_APPS := driver per_thread cuda_shared cuda_static hip
MOCK_APPS := $(addprefix $(MOCK)/,$(NVIDIA_APPS))
REAL_APPS := $(addprefix $(REAL)/,$(NVIDIA_APPS) cuda11 cuda12 cuda12_static registered11 registered12 cost $(HIP_SCENARIOS))
in_both = $(MOCK)/$(1) $(REAL)/$(1)

$(call in_both,driver): $(OBJ)/nvidia/driver.o
$(call in_both,per_thread): $(OBJ)/nvidia/per_thread.o
$(call in_both,cuda_shared) $(call in_both,cuda_static): $(OBJ)/nvidia/program.o
$(call in_both,hip): $(OBJ)/nvidia/hip/program.o
$(addprefix $(REAL)/,cuda11 cuda12 cuda12_static): $(OBJ)/nvidia/cuda11.o
$(REAL)/registered11 $(REAL)/registered12: $(OBJ)/nvidia/registered.o
$(REAL)/cost: $(OBJ)/nvidia/cost.o
$(addprefix $(REAL)/,$(HIP_SCENARIOS)): $(REAL)/%: $(OBJ)/nvidia/hip/%.o $(OBJ)/nvidia/hip/work.o

$(MOCK)/cuda_shared $(MOCK)/hip: $(MOCK)/libcudart.so.13
$(MOCK)/cuda_static: $(OBJ)/nvidia/mock_runtime.o
$(REAL)/cuda_shared: $(REAL)/libcudart.so.13
$(REAL)/cuda12 $(REAL)/registered12: $(REAL)/libcudart.so.12
$(REAL)/cuda12_static: $(CUDA12_LIB)/libcudart_static.a
$(REAL)/cuda_static $(REAL)/cost: $(NVIDIA)/cu13/lib/libcudart_static.a
$(addprefix $(REAL)/,cuda11 registered11 hip $(HIP_SCENARIOS)): $(REAL)/libcudart.so.11.0

$(MOCK_APPS) $(REAL_APPS): $(MOCK)/libcuda.so.1
	@mkdir -p $(@D)
	$(CXX) $(filter %.o,$^) -o $@ -Wl,--as-needed,-rpath,'$$ORIGIN' $(filter-out %.o,$^) $(LINK) -lrt

.PHONY: nvidia-real
nvidia-real: $(REAL_APPS)
