//! One row for each call of HSA's that we hook.

use super::tools::{shuts_down, starts};
use crate::intercept::arguments::at;
use crate::intercept::hooks;
use crate::ledger::{Purpose, cuts_piece, for_purpose, frees_piece};

hooks! { |hsa|
    hsa_amd_memory_pool_allocate(pool, size, flags, out) => { |real| cuts_piece(size, real, || at(out)) };
    hsa_memory_allocate(region, size, out) => { |real| cuts_piece(size, real, || at(out)) };
    hsa_amd_memory_pool_free | hsa_memory_free(pointer) => { |real| frees_piece(pointer, real) };
    hsa_executable_load_agent_code_object(executable, agent, reader, options, out) =>
        { |real| for_purpose(Purpose::Code, real) };
    hsa_amd_vmem_handle_create(pool, size, memory_type, flags, out) => { |real| for_purpose(Purpose::Physical, real) };
    hsa_init() => { |real| starts(hsa, real) };
    hsa_shut_down() => { |real| shuts_down(hsa, real) };
}
