// Sends device buffers to itself through UCX, which calls HSA. Unless `fixed`, it forgets one of them.
#include <ucp/api/ucp.h>

#include <vector>

#include "common/app.h"

static void wait_for(void* request, ucp_worker_h worker) {
  REQUIRE(!UCS_PTR_IS_ERR(request));
  if (!request) return;
  while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
  ucp_request_free(request);
}

SITE void exchange(ucp_worker_h worker, ucp_ep_h self, size_t bytes, bool frees) {
  std::vector<char> received(bytes);
  void* sent;
  MUST(hipMalloc(&sent, bytes));
  ucp_request_param_t plain{};
  void* receiving = ucp_tag_recv_nbx(worker, received.data(), bytes, 1, -1, &plain);
  wait_for(ucp_tag_send_nbx(self, sent, bytes, 1, &plain), worker);
  wait_for(receiving, worker);
  if (frees) MUST(hipFree(sent));
}

int main(int argc, char** argv) {
  ucp_params_t features{};
  ucp_worker_params_t defaults{};
  ucp_ep_params_t peer{};
  ucp_context_h context;
  ucp_worker_h worker;
  ucp_address_t* address;
  ucp_ep_h self;
  size_t address_bytes;
  features.field_mask = UCP_PARAM_FIELD_FEATURES;
  features.features = UCP_FEATURE_TAG;
  MUST(ucp_init(&features, nullptr, &context));
  MUST(ucp_worker_create(context, &defaults, &worker));
  MUST(ucp_worker_get_address(worker, &address, &address_bytes));
  peer.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS;
  peer.address = address;
  MUST(ucp_ep_create(worker, &peer, &self));
  for (size_t step = 0; step < 8; ++step) exchange(worker, self, (8 - step) * MiB, step > 0 || wants_fix(argc, argv));
  ucp_worker_release_address(worker, address);
  ucp_worker_destroy(worker);
  ucp_cleanup(context);
}
