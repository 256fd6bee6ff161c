NULLGPU_OBJECTS := $(patsubst %.cpp,$(OBJ)/%.o,$(wildcard nullgpu/*.cpp))
TARGETS += $(OUT)/libnullgpu.so

# <linux/kfd_ioctl.h> includes <drm/drm.h>, which Debian installs as <libdrm/drm.h>.
$(NULLGPU_OBJECTS): FLAGS += -isystem $(OUT)/include
$(NULLGPU_OBJECTS): | $(OUT)/include/drm
$(OUT)/include/drm:
	@mkdir -p $(@D)
	ln -sfn /usr/include/libdrm $@

# A preloaded library that needed the system's libstdc++ would force that old copy on HIP 6, which
# then fails to load. So link it statically, and export no C++ symbol.
$(OUT)/libnullgpu.so: $(NULLGPU_OBJECTS) nullgpu/exports.map
	$(CXX) -shared -pthread $(NULLGPU_OBJECTS) -o $@ -ldl -static-libstdc++ -static-libgcc \
	  -Wl,--exclude-libs,ALL,--version-script,nullgpu/exports.map
