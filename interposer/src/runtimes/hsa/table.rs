//! One row for each call of HSA's that we hook. The effects apply to the program's own calls, and
//! what follows `for_all` also to HIP's.

use hipleak_recording::kind::Kind::{
    Device, External, Ipc, Module, Pinned, Queue, Registered, Signal, VmmHandle, VmmMapping, VmmRange,
};
use hipleak_tracker::Hold;

use super::launches::stores_signal;
use super::tools::{shuts_down, starts};
use super::{device_of, is_vram};
use crate::intercept::arguments::{at, field, words};
use crate::intercept::effects::{acquires, named, releases, retains, unmaps};
use crate::intercept::hooks;
use crate::intercept::sharing::{
    closes_import, exports_block, exports_physical, imports_block, imports_physical, opens_dma_buf,
};
use crate::ledger::{Purpose, cuts_piece, for_purpose, frees_piece};

hooks! { |hsa|
    // Memory
    hsa_amd_memory_pool_allocate(pool, size, flags, out) => { [
        acquires(Device, at(out)).bytes(size).on_device(device_of(hsa, pool)).only_if(is_vram(hsa, pool)),
        acquires(Pinned, at(out)).bytes(size).only_if(!is_vram(hsa, pool))
    ] for_all |real| cuts_piece(size, real, || at(out)) };
    hsa_memory_allocate(region, size, out) => { [
        acquires(Device, at(out)).bytes(size).on_device(device_of(hsa, region)).only_if(is_vram(hsa, region)),
        acquires(Pinned, at(out)).bytes(size).only_if(!is_vram(hsa, region))
    ] for_all |real| cuts_piece(size, real, || at(out)) }.released_by("hsa_memory_free");
    hsa_amd_memory_pool_free(pointer) => { [releases(Device, pointer)] for_all |real| frees_piece(pointer, real) }
        .usual_for([Device, Pinned]);
    hsa_memory_free(pointer) => { [releases(Device, pointer)] for_all |real| frees_piece(pointer, real) };
    hsa_amd_memory_lock(host, size, agents, count, out) => { [acquires(Registered, host).bytes(size).unless_live()] };
    hsa_amd_memory_lock_to_pool(host, size, agents, count, pool, flags, out) =>
        { [acquires(Registered, host).bytes(size).unless_live()] };
    hsa_amd_memory_unlock(host) => { [releases(Registered, host).if_live()] }.usual_for([Registered]);

    // Virtual memory
    hsa_amd_vmem_address_reserve(out, size, wish, flags) => { [acquires(VmmRange, at(out))] };
    hsa_amd_vmem_address_reserve_align(out, size, wish, alignment, flags) => { [acquires(VmmRange, at(out))] };
    hsa_amd_vmem_address_free(start, size) => { [releases(VmmRange, start)] }.usual_for([VmmRange]);
    hsa_amd_vmem_handle_create(pool, size, memory_type, flags, out) => {
        [acquires(VmmHandle, at(out)).bytes(size).on_device(device_of(hsa, pool))]
        for_all |real| for_purpose(Purpose::Physical, real)
    };
    hsa_amd_vmem_import_shareable_handle(descriptor: i32, out) => {
        [acquires(VmmHandle, at(out)), imports_physical(at(out))] for_all |real| opens_dma_buf(descriptor, real)
    };
    hsa_amd_vmem_export_shareable_handle(out, handle, flags) => { [exports_physical(handle, field(out, 0))] };
    hsa_amd_vmem_retain_alloc_handle(out, address) => { [retains(VmmHandle, at(out), 1)] };
    hsa_amd_vmem_handle_release(handle) => { [releases(VmmHandle, handle)] }.usual_for([VmmHandle]);
    hsa_amd_vmem_map(start, size, offset, handle, flags) =>
        { [acquires(VmmMapping, start).bytes(size).holds(named(VmmHandle, handle), Hold::Pins)] };
    hsa_amd_vmem_unmap(start, size) => { [unmaps(start, size)] }.usual_for([VmmMapping]);

    // Other processes and other APIs
    hsa_amd_ipc_memory_create(pointer, size, out) => { [exports_block(pointer, words(out, 4))] };
    hsa_amd_ipc_memory_attach(name, size, count, agents, out) =>
        { [acquires(Ipc, at(out)).bytes(size), imports_block(at(out), words(name, 4))] };
    hsa_amd_ipc_memory_detach(pointer) => { [closes_import(pointer), releases(Ipc, pointer)] }.usual_for([Ipc]);
    hsa_amd_interop_map_buffer(count, agents, descriptor, flags, size, out, metadata_size, metadata) =>
        { [acquires(External, at(out)).bytes(at(size))] };
    hsa_amd_interop_unmap_buffer(pointer) => { [releases(External, pointer)] }.usual_for([External]);

    // Queues and signals
    hsa_queue_create(agent, size, queue_type, callback, data, private_size, group_size, out) =>
        { [acquires(Queue, at(out)).on_device(device_of(hsa, agent))] };
    hsa_soft_queue_create(region, size, queue_type, features, doorbell, out) => { [acquires(Queue, at(out))] };
    hsa_queue_destroy(queue) => { [releases(Queue, queue)] }.usual_for([Queue]);
    hsa_signal_create(value, count, consumers, out) => { [acquires(Signal, at(out))] };
    hsa_amd_signal_create(value, count, consumers, attributes, out) => { [acquires(Signal, at(out))] };
    hsa_amd_ipc_signal_attach(name, out) => { [acquires(Signal, at(out))] };
    hsa_signal_destroy(signal) => { [releases(Signal, signal)] }.usual_for([Signal]);

    // Code
    hsa_executable_create | hsa_executable_create_alt(profile, mode, options, out) => { [acquires(Module, at(out))] };
    hsa_executable_load_agent_code_object(executable, agent, reader, options, out) =>
        { |real| for_purpose(Purpose::Code, real) };
    hsa_executable_destroy(executable) => { [releases(Module, executable)] }.usual_for([Module]);

    hsa_init() => { |real| starts(hsa, real) };
    hsa_shut_down() => { |real| shuts_down(hsa, real) };
    hsa_signal_store_screlease | hsa_signal_store_relaxed(signal, value) => { |real| stores_signal(signal, value, real) };
}
