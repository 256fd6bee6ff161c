APPS += frameworks/arena
$(OBJ)/frameworks/%.o: FLAGS += -I$(CURDIR)/../include
$(OBJ)/frameworks/torch_cpu.o: FLAGS += -fno-optimize-sibling-calls

$(OBJ)/frameworks/c10_hip_unknown.o: frameworks/c10_hip.cpp
	$(call compile,$(CXX) -std=c++17 -DUNKNOWN)

# torch_stand_in FOLDER,ALLOCATOR,RUNTIME: the three libraries, under PyTorch's names and in a package's folder.
define torch_stand_in
$(1)/libc10.so: $(OBJ)/frameworks/c10.o
	@mkdir -p $$(@D)
	$$(CXX) -shared $$^ -o $$@ $$(LINK)
$(1)/libc10_hip.so: $(OBJ)/frameworks/$(2).o $(1)/libc10.so | $($(3)_LIB)
	$$(CXX) -shared $$^ -o $$@ $$(HIP_LINK) $$(LINK)
$(1)/libtorch_cpu.so: $(OBJ)/frameworks/torch_cpu.o $(1)/libc10_hip.so $(1)/libc10.so
	$$(CXX) -shared $$^ -o $$@ $$(LINK)
endef
$(foreach runtime,$(EVERY_RUNTIME),\
  $(eval $(call torch_stand_in,$(OUT)/$(runtime)/frameworks/site-packages/known,c10_hip,$(runtime)))\
  $(eval $(call torch_stand_in,$(OUT)/$(runtime)/frameworks/site-packages/unknown,c10_hip_unknown,$(runtime))))
APPS += $(foreach version,known unknown,frameworks/site-packages/$(version)/libtorch_cpu.so)
