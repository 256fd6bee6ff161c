# Programs and preloads that put hipleak under strain: odd ways to load HIP, forks, signals and faults.
APPS += $(addprefix survival/, \
  cancelled churn copies copies_profiled descriptors forks grow reloading sanitized signals \
  threaded waiting_plugin.so wrapper.so)
APPS += survival/observant survival/own_names.so
TARGETS += $(OUT)/librefuse.so

# Exports a __gmon_start__ of its own, which hides hipleak's from libraries opened later.
$(OBJ)/survival/copies_profiled.o: survival/copies.c
	$(call compile,$(CC) -D_GNU_SOURCE) -pg
$(call linked,survival/copies_profiled): private LINK += -pg -rdynamic

$(OBJ)/survival/sanitized.o: FLAGS += -fsanitize=address
# Where the kernel randomises 32 bits of an address, one start in four would land in the sanitizer's heap.
$(call linked,survival/sanitized): private LINK += -fsanitize=address -no-pie

APPS += $(addprefix survival/, first_of_namespace fork_loading racing racing_checked sandboxed)
$(OBJ)/survival/racing_checked.o: survival/racing.c
	$(call compile,$(CC) -D_GNU_SOURCE) -fsanitize=thread
$(call linked,survival/racing_checked): private LINK += -fsanitize=thread

$(OUT)/librefuse.so: $(OBJ)/survival/refuse.o
	$(CC) -shared $< -o $@
