# What scripts/bench runs. Only it builds bench/large, which takes a while.
APPS += bench/launches
TARGETS += $(OUT)/mock/bench/handles

$(call linked,bench/launches): $(OBJ)/common/kernel.o
$(OBJ)/bench/handles.o: FLAGS += -fno-optimize-sibling-calls

# With every symbol local, the linker keeps each copy's code and debug data.
$(OBJ)/bench/large_unit_local.o: $(OBJ)/bench/large_unit.o
	$(LD) -r --force-group-allocation $< -o $@
	objcopy --keep-global-symbol=none $@
$(OBJ)/bench/large_unit.o: FLAGS += -fno-gnu-unique
$(OUT)/mock/bench/large: $(OBJ)/bench/large_unit_local.o
$(OUT)/mock/bench/large: private HIP_LINK := $(foreach copy,$(shell seq 199),$(OBJ)/bench/large_unit_local.o) \
  $(OUT)/mock/libamdhip64.so.7 -Wl,-rpath,$(OUT)/mock
