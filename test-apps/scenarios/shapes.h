// Descriptions that several scenarios pass to HIP.
#pragma once
#include "common/app.h"
#include "common/quiet_exit.h"

constexpr hipChannelFormatDesc FLOAT = {32, 0, 0, 0, hipChannelFormatKindFloat};
constexpr hipChannelFormatDesc FLOAT4 = {32, 32, 32, 32, hipChannelFormatKindFloat};

template <class T> const T& zeroed() {
  static const T value = {};
  return value;
}

inline hipResourceDesc resource_of(hipArray_t array) {
  hipResourceDesc resource = {};
  resource.resType = hipResourceTypeArray;
  resource.res.array.array = array;
  return resource;
}

// With a view description, a texture keeps its array's memory on HIP 5.2 too.
inline hipResourceViewDesc float_view(size_t width, size_t height) {
  hipResourceViewDesc view = {};
  view.format = hipResViewFormatFloat1;
  view.width = width;
  view.height = height;
  return view;
}

inline hipMemPoolProps pool_on(int device) {
  hipMemPoolProps properties = {};
  properties.allocType = hipMemAllocationTypePinned;
  properties.location = {hipMemLocationTypeDevice, device};
  return properties;
}

// Defines the site `via_CALL`, which makes a TYPE named `made` with CALL ARGUMENTS and, if fixed, runs RELEASE.
#define VIA(call, Type, arguments, release) \
  SITE void via_##call(bool fixed) {        \
    Type made{};                            \
    MUST(call arguments);                   \
    if (fixed) MUST(release);               \
  }
