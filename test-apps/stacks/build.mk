# One source, built as each compiler and optimisation level would: shapes-COMPILER-LEVEL-DEBUG.
SHAPES := $(addprefix stacks/shapes-,gcc-O0-g gcc-O2-g gcc-O0-g0 gcc-O2-g0 clang-O0-g clang-O2-g)
APPS += $(SHAPES) stacks/jit

shapes_gcc = $(CXX)
shapes_clang = $(HIPCC) $(HIP_ARCH) -x c++ -Wno-unused-command-line-argument
shapes_word = $(word $(1),$(subst -, ,$*))

$(SHAPES:%=$(OBJ)/%.o): FLAGS += -$(call shapes_word,2) -$(call shapes_word,3)
$(SHAPES:%=$(OBJ)/%.o): $(OBJ)/stacks/shapes-%.o: stacks/shapes.cpp
	$(call compile,$(shapes_$(call shapes_word,1)) -std=c++17)
