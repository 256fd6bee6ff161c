# Sources built as each compiler and optimisation level would: NAME-COMPILER-LEVEL-FLAG.
SHAPES := $(addprefix stacks/shapes-,gcc-O0-g gcc-O2-g gcc-O0-g0 gcc-O2-g0 clang-O0-g clang-O2-g)
TAILS := $(addprefix stacks/tails-,gcc-O0-g gcc-O2-g gcc-O2-noplt clang-Os-g)
APPS += $(SHAPES) $(TAILS) stacks/jit stacks/wheel stacks/wheel_library.so

variant_gcc = $(CXX)
variant_clang = $(HIPCC) $(HIP_ARCH) -x c++ -Wno-unused-command-line-argument
variant_word = $(word $(1),$(subst -, ,$*))
variant_flags = -$(call variant_word,2) -$(subst noplt,fno-plt,$(call variant_word,3))
compile_variant = $(call compile,$(variant_$(call variant_word,1)) -std=c++17)

$(addprefix $(OBJ)/,$(SHAPES:=.o) $(TAILS:=.o)): FLAGS += $(variant_flags)
$(SHAPES:%=$(OBJ)/%.o): $(OBJ)/stacks/shapes-%.o: stacks/shapes.cpp
	$(compile_variant)
$(TAILS:%=$(OBJ)/%.o): $(OBJ)/stacks/tails-%.o: stacks/tails.cpp
	$(compile_variant)

$(foreach runtime,$(EVERY_RUNTIME),$(eval $(TAILS:%=$(OUT)/$(runtime)/%): $(OUT)/$(runtime)/stacks/tails_library.so))
$(call linked,$(TAILS)): private LINK += $(@D)/tails_library.so

APPS += stacks/wrapped
