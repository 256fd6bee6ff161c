HOSTILE := $(addprefix hostile/, \
  bench ctypes_leak.py deep ending error_state exit_racing fork_storm handoff holder_user late_free linked \
  linked_closer linked_now lookup lookup_linked many_live many_stacks plugin.so plugin_alpha.so plugin_eager.so \
  plugin_host plugin_omega.so plugin_replaced pointer_table pointer_table_nopie private/libprivate.so probe \
  reopen runpath small_stack spawn)
APPS += $(HOSTILE)

# The cases start and load each other, so RUNTIME/hostile/all stands for the whole folder.
$(call linked,hostile/all): $(OUT)/%/hostile/all: $(addprefix $(OUT)/%/,$(HOSTILE))
	@touch $@

# Every call keeps its frame.
$(OBJ)/hostile/%.o: FLAGS += -fno-optimize-sibling-calls

# hostile_variant NAME,SOURCE,FLAGS compiles a source under another name.
define hostile_variant
$(OBJ)/hostile/$(1).o: hostile/$(2)
	$$(call compile,$$(CC) -D_GNU_SOURCE) $(3)
endef
$(eval $(call hostile_variant,linked_now,linked.c,-fno-plt))
$(eval $(call hostile_variant,linked_closer,linked.c))
$(eval $(call hostile_variant,pointer_table_nopie,pointer_table.c,-fno-pic -fno-pie))
$(eval $(call hostile_variant,plugin_alpha,plugin_named.c,-DLEAKER=leak_in_alpha))
$(eval $(call hostile_variant,plugin_omega,plugin_named.c,-DLEAKER=leak_in_omega))
$(eval $(call hostile_variant,private/libprivate,plugin.c))

$(call linked,hostile/linked hostile/plugin.so): private LINK += -Wl,-z,lazy
$(call linked,hostile/linked_now): private LINK += -Wl,-z,now,-z,relro
$(call linked,hostile/pointer_table_nopie): private LINK += -no-pie
$(call linked,hostile/runpath): private LINK += -Wl,--enable-new-dtags,-rpath,'$$ORIGIN/private'
$(call linked,hostile/probe hostile/holder_user): private HIP_LINK =

$(call linked,hostile/holder_user): $(OUT)/%/holder_user: $(OUT)/%/libholder.so
$(call linked,hostile/holder_user): private LINK += -L$(@D) -Wl,--no-as-needed,-lholder,--as-needed,-rpath,'$$ORIGIN'
$(call linked,hostile/linked_closer): $(OUT)/%/linked_closer: $(OUT)/%/libcloser.so
$(call linked,hostile/linked_closer): private LINK += -L$(@D) -Wl,--no-as-needed,-lcloser,--as-needed,-rpath,'$$ORIGIN'

$(call linked,hostile/ctypes_leak.py): hostile/ctypes_leak.py
	@mkdir -p $(@D)
	ln -sfn $(HIP_LIB) $(@D)/hip_library
	cp $< $@
