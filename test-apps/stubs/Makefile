# The wheels of CuPy and JAX link to AMD's profiling libraries, which Debian does not package.
# scripts/setup-real installs these in their place. Each function fails, so nothing is profiled.

ROCPROFILER := $(addprefix rocprofiler_, assign_callback_thread configure_buffer_tracing_service \
  configure_callback_tracing_service context_is_valid create_buffer create_callback_thread create_context \
  flush_buffer force_configure get_status_string get_timestamp iterate_callback_tracing_kind_operations \
  iterate_callback_tracing_kinds query_available_agents query_callback_tracing_kind_name \
  query_callback_tracing_kind_operation_name start_context stop_context)

all: $(addprefix $(OUT)/lib, roctracer64.so.4 rocm_smi64.so.1 rocprofiler-sdk.so.1 \
  $(foreach part,attach rocpd roctx,rocprofiler-sdk-$(part).so.1))

$(OUT)/libroctracer64.so.4: FUNCTIONS := roctracer_start roctracer_stop
$(OUT)/libroctracer64.so.4: VERSION := ROCTRACER_4.0
$(OUT)/librocprofiler-sdk.so.1: FUNCTIONS := $(ROCPROFILER)

SHELL := bash
$(OUT)/lib%:
	$(CC) -shared -fPIC -o $@ -Wl,-soname,$(@F),--version-script,<(echo '$(VERSION) { global: *; };') \
	  -x c - <<<'$(foreach name,$(FUNCTIONS),int $(name)(void) { return 1; })'
