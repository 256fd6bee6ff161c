# Each of these is client.c, built in another way.
LIVE_CLIENTS := client client_nopie client_old client_old_nopie client_disabled client.so client_old.so
APPS += $(addprefix live/,api server client_host $(LIVE_CLIENTS))
TARGETS += $(OUT)/mock/live/crowd

$(OBJ)/live/%.o: FLAGS += -I$(CURDIR)/../include -fno-optimize-sibling-calls

# live_client NAME,FLAGS
define live_client
$(OBJ)/live/$(1).o: live/client.c
	$$(call compile,$$(CC) -std=c99) -Wpedantic -Wconversion -Wshadow $(2)
endef
$(eval $(call live_client,client))
$(eval $(call live_client,client_nopie,-fno-pic -fno-pie))
$(eval $(call live_client,client_old,-DOLD_GLIBC))
$(eval $(call live_client,client_old_nopie,-DOLD_GLIBC -fno-pic -fno-pie))
$(eval $(call live_client,client_disabled,-DHIPLEAK_DISABLE))

$(call linked,live/client_nopie live/client_old_nopie): private LINK += -no-pie
