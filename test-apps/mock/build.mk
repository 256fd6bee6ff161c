# Any app links against the mock as $(OUT)/mock/FOLDER/NAME.
TARGETS += $(mock_LIB)

$(mock_LIB): $(mock_LIB).15.0
	ln -sf $(<F) $@
$(mock_LIB).15.0: $(OBJ)/mock/hip.o mock/exports.map
	@mkdir -p $(@D)
	$(CC) -shared $< -o $@ -Wl,--build-id,-soname,$(notdir $(mock_LIB)),--version-script,mock/exports.map
