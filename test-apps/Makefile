# Builds the test apps. `make OUT=DIR` builds them all, and `make OUT=DIR DIR/hip5/field/overflow_scratch`
# one of them (give DIR as an absolute path).
#
# A source FOLDER/NAME.{c,cpp,hip} is compiled once, and linked for each runtime into
# $(OUT)/RUNTIME/FOLDER/NAME, or NAME.so for a shared library. Each FOLDER/build.mk may say:
#
#   APPS += FOLDER/NAME FOLDER/PLUGIN.so                 what `make` builds for each runtime
#   TARGETS += $(OUT)/FILE                               anything with a rule of its own
#   $(OBJ)/FOLDER/NAME.o: FLAGS += ...                   flags for compiling
#   $(call linked,FOLDER/NAME): LINK += ...              flags for linking
#   $(call linked,FOLDER/NAME): $(OBJ)/common/kernel.o   more objects
#
# A program that calls no HIP function directly is not linked to HIP.

MAKEFLAGS += --no-builtin-rules
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all
all:

OUT ?= ../target/test-apps$(if $(IN_ROCM7),-rocm7)
override OUT := $(abspath $(OUT))
OBJ := $(OUT)/obj
HIPLEAK_TOOLS ?= $(HOME)/.cache/hipleak-dev
ROCM_PATH ?= /opt/rocm

# The library of each runtime. `native` is the machine's own ROCm, on its own GPU.
SYSTEM_LIB := $(abspath $(shell $(CC) -print-file-name=libamdhip64.so))
hip5_LIB := $(SYSTEM_LIB)
hip6_LIB := $(HIPLEAK_TOOLS)/rocm6/lib/libamdhip64.so.6
hip7_LIB := $(SYSTEM_LIB)
native_LIB := $(firstword $(wildcard $(ROCM_PATH)/lib/libamdhip64.so) $(SYSTEM_LIB))
mock_LIB := $(OUT)/mock/libamdhip64.so.7
EVERY_RUNTIME := hip5 hip6 hip7 native mock

ifdef IN_ROCM7
  RUNTIMES := hip7
  HIPCC := hipcc
  HIP_ARCH := --offload-arch=gfx90a
  HIP_INCLUDE := -Wno-deprecated-declarations
else ifeq ($(wildcard /dev/kfd),)
  RUNTIMES := hip5 $(if $(wildcard $(hip6_LIB)),hip6)
  HIPCC ?= hipcc
  HIP_ARCH := --offload-arch=gfx90a
else
  RUNTIMES := native
  HIPCC ?= $(firstword $(wildcard $(ROCM_PATH)/bin/hipcc) hipcc)
  # Releases differ in which calls they deprecate.
  HIP_INCLUDE := $(addprefix -isystem ,$(wildcard $(ROCM_PATH)/include)) -Wno-deprecated-declarations
endif

FLAGS = -O2 -g -Wall -Wextra -Werror -fPIC -pthread -MMD -MP -I$(CURDIR) $(HIP_INCLUDE) -D__HIP_PLATFORM_AMD__
# A runtime may need a newer libstdc++ than the compiler's, hence --allow-shlib-undefined.
LINK = -pthread -ldl -Wl,--build-id,--allow-shlib-undefined
HIP_LINK = -Wl,--as-needed $(HIP_LIB) -Wl,-rpath,$(dir $(HIP_LIB))

linked = $(foreach runtime,$(EVERY_RUNTIME),$(addprefix $(OUT)/$(runtime)/,$(1)))

# Compiles the first prerequisite of a rule.
define compile
@mkdir -p $(@D)
$(1) $(FLAGS) -c $< -o $@
endef

$(OBJ)/%.o: %.c
	$(call compile,$(CC) -D_GNU_SOURCE)
$(OBJ)/%.o: %.cpp
	$(call compile,$(CXX) -std=c++17)
$(OBJ)/%.o: %.hip
	$(call compile,$(HIPCC) $(HIP_ARCH) -std=c++17 -x hip)

define runtime_rules
$(OUT)/$(1)/%: HIP_LIB = $($(1)_LIB)
$(OUT)/$(1)/runtime_paths.o: common/runtime_paths.c
	@mkdir -p $$(@D)
	$$(CC) -fPIC '-DFOLDER="$(dir $($(1)_LIB))"' '-DLIBRARY="$($(1)_LIB)"' -c $$< -o $$@
$(OUT)/$(1)/%.so: $(OBJ)/%.o $(OUT)/$(1)/runtime_paths.o | $($(1)_LIB)
	@mkdir -p $$(@D)
	$$(CXX) -shared $$(filter %.o,$$^) -o $$@ $$(HIP_LINK) $$(LINK)
$(OUT)/$(1)/%: $(OBJ)/%.o $(OUT)/$(1)/runtime_paths.o | $($(1)_LIB)
	@mkdir -p $$(@D)
	$$(CXX) $$(filter %.o,$$^) -o $$@ $$(HIP_LINK) $$(LINK)
endef
$(foreach runtime,$(EVERY_RUNTIME),$(eval $(call runtime_rules,$(runtime))))

include $(filter-out $(if $(filter native,$(RUNTIMES)),nullgpu/build.mk),$(wildcard */build.mk))
-include $(wildcard $(OBJ)/*/*.d $(OBJ)/*/*/*.d)

all: $(TARGETS) $(foreach runtime,$(RUNTIMES),$(addprefix $(OUT)/$(runtime)/,$(APPS)))

# `make print-hip6_LIB` tells scripts and tests what this file has worked out.
print-%:
	@echo '$($*)'
