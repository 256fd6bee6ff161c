# expected.tsv lists the suite, with what each program's leaky form leaks in each mode.
TENSOR_APPS := $(addprefix tensor/,$(shell tail -n +2 tensor/expected.tsv | cut -f1) free_borrowed)
APPS += $(TENSOR_APPS)
$(call linked,$(TENSOR_APPS)): $(OBJ)/tensor/tensor.o

# `make OUT=DIR DIR/hip5/tensor/suite` builds every program.
$(call linked,tensor/suite): $(OUT)/%/tensor/suite: $(addprefix $(OUT)/%/,$(TENSOR_APPS))
	touch $@
