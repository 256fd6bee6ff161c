APPS += suites/ranks suites/started suites/starts
TARGETS += $(OUT)/static/environment $(OUT)/static/starts

$(OUT)/static/%: $(OBJ)/suites/%.o
	@mkdir -p $(@D)
	$(CC) -static $< -o $@
