// HSA's agents and pools, for the apps that go below HIP. HSA must have been started.
#pragma once
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include <vector>

#include "common/app.h"

inline std::vector<hsa_agent_t> agents() {
  std::vector<hsa_agent_t> found;
  auto add = [](hsa_agent_t agent, void* list) {
    static_cast<std::vector<hsa_agent_t>*>(list)->push_back(agent);
    return HSA_STATUS_SUCCESS;
  };
  MUST(hsa_iterate_agents(add, &found));
  return found;
}

inline hsa_agent_t first_gpu() {
  for (hsa_agent_t agent : agents()) {
    hsa_device_type_t type;
    MUST(hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type));
    if (type == HSA_DEVICE_TYPE_GPU) return agent;
  }
  std::exit(77);
}

// A GPU's first pool is its ordinary VRAM.
inline hsa_amd_memory_pool_t vram_pool() {
  hsa_amd_memory_pool_t first{};
  auto keep = [](hsa_amd_memory_pool_t pool, void* out) {
    *static_cast<hsa_amd_memory_pool_t*>(out) = pool;
    return HSA_STATUS_INFO_BREAK;
  };
  REQUIRE(hsa_amd_agent_iterate_memory_pools(first_gpu(), keep, &first) == HSA_STATUS_INFO_BREAK);
  return first;
}
