//! One row for each call that we hook: its prototype, and what it does.
//!
//! `docs/tracked.md` derives from this table.

use hipleak_recording::kind::Kind::*;
use hipleak_tracker::Hold::{EndsWithParent, Pins, Refers};

use super::devices::*;
use super::layouts::*;
use super::rules::*;
use crate::intercept::arguments::*;
use crate::intercept::causes::*;
use crate::intercept::effects::*;
use crate::intercept::graphs::*;
use crate::intercept::hooks;
use crate::intercept::sharing::{
    closes_import, exports_block, exports_physical, imports_block, imports_physical,
};
use crate::ledger::returns_descriptor;

/// The flag that asks for a signal, which lives in host memory.
const SIGNAL_MEMORY: u32 = 2;

hooks! { |hip|
    // Pointers
    hipMalloc(out, size) => [acquires(Device, at(out)).bytes(size)];
    hipExtMallocWithFlags(out, size, flags: u32) => [
        acquires(Device, at(out)).bytes(size).only_if(flags != SIGNAL_MEMORY),
        acquires(Pinned, at(out)).bytes(size).only_if(flags == SIGNAL_MEMORY)
    ];
    hipMallocPitch(out, pitch, width, height) => [acquires(Device, at(out)).bytes(pitched(at(pitch), width, &[height]))];
    hipMemAllocPitch(out, pitch, width, height, element) =>
        [acquires(Device, at(out)).bytes(pitched(at(pitch), width, &[height]))];
    hipMalloc3D(out, extent: Extent) =>
        [acquires(Device, at(out)).bytes(pitched(pitch_of(out), extent.width, &[extent.height, extent.depth]))];
    hipMallocManaged(out, size, flags) => [acquires(Managed, at(out)).bytes(size)];
    hipHostMalloc(out, size, flags) => [acquires(Pinned, at(out)).bytes(size)];
    hipHostAlloc(out, size, flags) => [
        acquires(Pinned, at(out)).bytes(size).only_if(hip.follows(HOST_ALLOC_IS_PINNED)),
        acquires(Device, at(out)).bytes(size).only_if(!hip.follows(HOST_ALLOC_IS_PINNED))
    ];
    hipMallocHost | hipMemAllocHost(out, size) => [acquires(Pinned, at(out)).bytes(size)];
    hipFree(pointer) => [releases(Device, pointer)].usual_for([Device, Managed]);
    hipHostFree(pointer) => [releases(Pinned, pointer)].usual_for([Pinned]);
    hipFreeHost(pointer) => [releases(Pinned, pointer)];
    hipHostRegister(pointer, size, flags) => [acquires(Registered, pointer).bytes(size)];
    hipHostUnregister(pointer) => [releases(Registered, pointer)].usual_for([Registered]);

    // Pools
    hipMallocAsync(out, size, stream) =>
        [uses(Stream, stream), acquires(Device, at(out)).bytes(size).in_stream_order(stream, None)]
        .released_by("hipFreeAsync").fills_graph_pool();
    hipMallocFromPoolAsync(out, size, pool, stream) =>
        [uses(Pool, pool), uses(Stream, stream), acquires(Device, at(out)).bytes(size).in_stream_order(stream, Some(pool))]
        .released_by("hipFreeAsync").fills_graph_pool();
    hipMemPoolImportPointer(out, pool, data) => [acquires(Device, at(out)).in_stream_order(0, Some(pool))];
    hipFreeAsync(pointer, stream) =>
        [uses(Stream, stream), releases(Device, pointer).in_stream_order(stream), captures_free(pointer, stream)]
        .does_not_wait();
    hipMemPoolCreate(out, properties) => [acquires(Pool, at(out)).on_device(pool_device(properties))];
    hipMemPoolImportFromShareableHandle(out, shared, handle_type, flags) => [acquires(Pool, at(out))];
    hipMemPoolDestroy(pool) => [releases(Pool, pool)].usual_for([Pool]);
    hipDeviceGetDefaultMemPool | hipDeviceGetMemPool(out, device: i32) => [names_pool(at(out), device)];
    hipMemGetDefaultMemPool | hipMemGetMemPool(out, location, memory_type) =>
        [names_pool(at(out), location_device(location))];
    hipDeviceSetMemPool(device: i32, pool) => [selects_pool(pool, device)];
    hipMemSetMemPool(location, memory_type, pool) => [selects_pool(pool, location_device(location))];
    hipMemPoolSetAttribute(pool, attribute: u32, value) => [resets_high_water(pool, attribute == USED_HIGH)];

    // Arrays, mipmapped arrays and their level views
    hipMallocArray(out, channels, width, height, flags: u32) => [
        acquires(Array, at(out)).bytes(image_of_channels(channels, Extent { width, height, depth: 0 }, flags).bytes(1))
    ];
    hipMalloc3DArray(out, channels, extent: Extent, flags: u32) =>
        [acquires(Array, at(out)).bytes(image_of_channels(channels, extent, flags).bytes(1))];
    hipArrayCreate(out, shape) => [acquires(Array, at(out)).bytes(image_2d(shape).bytes(1))]
        .released_by("hipArrayDestroy");
    hipArray3DCreate(out, shape) => [acquires(Array, at(out)).bytes(image_3d(shape).bytes(1))]
        .released_by("hipArrayDestroy");
    hipFreeArray(array) => [releases(Array, array)].usual_for([Array, View]);
    hipArrayDestroy(array) => [releases(Array, array)];
    hipMallocMipmappedArray(out, channels, extent: Extent, levels: u32, flags: u32) =>
        [acquires(Mipmap, at(out)).bytes(image_of_channels(channels, extent, flags).bytes(levels))];
    hipMipmappedArrayCreate(out, shape, levels: u32) =>
        [acquires(Mipmap, at(out)).bytes(image_3d(shape).bytes(levels))].released_by("hipMipmappedArrayDestroy");
    hipGetMipmappedArrayLevel | hipMipmappedArrayGetLevel(out, mipmap, level) => [
        uses(Mipmap, mipmap),
        acquires_view(at(out), mipmap, if hip.follows(VIEWS_END_WITH_PARENT) { EndsWithParent } else { Pins })
    ];
    hipFreeMipmappedArray(mipmap) => [releases(Mipmap, mipmap)].usual_for([Mipmap]);
    hipMipmappedArrayDestroy(mipmap) => [releases(Mipmap, mipmap)];

    // Textures and surfaces
    hipCreateTextureObject(out, of, texture, view) => [
        uses_image(resource(of)),
        acquires(Texture, at(out)).holds(resource(of), texture_tie(hip, resource(of).kind, view != 0 || converts(texture)))
    ];
    hipTexObjectCreate(out, of, texture, view) => [
        uses_image(resource(of)),
        acquires(Texture, at(out))
            .holds(resource(of), texture_tie(hip, resource(of).kind, view != 0 || driver_converts(texture)))
    ].released_by("hipTexObjectDestroy");
    hipDestroyTextureObject(texture) => [releases(Texture, texture).needs_parent()].usual_for([Texture]);
    hipTexObjectDestroy(texture) => [releases(Texture, texture).needs_parent()];
    hipCreateSurfaceObject | _Z22hipCreateSurfaceObjectPP13__hip_surfacePK15hipResourceDesc(out, of) =>
        [uses_image(resource(of)), acquires(Surface, at(out)).holds(resource(of), Refers)];
    hipDestroySurfaceObject | _Z23hipDestroySurfaceObjectP13__hip_surface(surface) => [releases(Surface, surface)]
        .usual_for([Surface]);

    // Binding puts a hidden texture object into a reference, in place of any earlier one.
    hipBindTexture(offset, reference, pointer, channels, size) =>
        [acquires(Texture, reference).holds(named(Device, pointer), Pins)].released_by("hipUnbindTexture");
    hipBindTexture2D(offset, reference, pointer, channels, width, height, pitch) =>
        [acquires(Texture, reference).holds(named(Device, pointer), Pins)].released_by("hipUnbindTexture");
    hipTexRefSetAddress(offset, reference, pointer, size) =>
        [acquires(Texture, reference).holds(named(Device, pointer), Pins)].released_by("hipUnbindTexture");
    hipTexRefSetAddress2D(reference, shape, pointer, pitch) =>
        [acquires(Texture, reference).holds(named(Device, pointer), Pins)].released_by("hipUnbindTexture");
    hipBindTextureToArray | hipTexRefSetArray(reference, array, format) =>
        [uses(Array, array), acquires(Texture, reference).holds(named(Array, array), Pins)]
        .released_by("hipUnbindTexture");
    hipBindTextureToMipmappedArray | hipTexRefSetMipmappedArray(reference, mipmap, format) =>
        [uses(Mipmap, mipmap), acquires(Texture, reference).holds(named(Mipmap, mipmap), Pins)]
        .released_by("hipUnbindTexture");
    hipUnbindTexture(reference) => [releases(Texture, reference).if_live()];

    // Streams and events
    hipStreamCreate(out) => [acquires(Stream, at(out))];
    hipStreamCreateWithFlags(out, flags) => [acquires(Stream, at(out))];
    hipStreamCreateWithPriority(out, flags, priority) => [acquires(Stream, at(out))];
    hipExtStreamCreateWithCUMask(out, words, mask) => [acquires(Stream, at(out))];
    hipExecutionCtxStreamCreate(out, context, flags, priority) => [acquires(Stream, at(out)).on_device_of(at(out))];
    hipStreamDestroy(stream) => [releases(Stream, stream), leaves_capture(stream)]
        .usual_for([Stream]).ends_one_owner().does_not_wait();
    hipEventCreate(out) => [acquires(Event, at(out))];
    hipEventCreateWithFlags(out, flags) => [acquires(Event, at(out))];
    hipIpcOpenEventHandle(out, handle: IpcHandle) => [acquires(Event, at(out))];
    hipEventDestroy(event) => [releases(Event, event), forgets_event(event)].usual_for([Event]);

    // Graphs and capture
    hipGraphCreate(out, flags) => [acquires(Graph, at(out))];
    hipGraphClone(out, graph) => [uses(Graph, graph), acquires(Graph, at(out)), copies_nodes(at(out), graph)];
    hipGraphChildGraphNodeGetGraph(node, out) => [borrows(Graph, at(out))];
    hipStreamGetCaptureInfo_v2 | hipStreamGetCaptureInfo_v2_spt(stream, status, id, out, after, count) =>
        [uses(Stream, stream), borrows(Graph, captured_graph(status, out))];
    hipGraphDestroy(graph) => [releases(Graph, graph), drops_nodes(graph)].usual_for([Graph]);
    hipStreamBeginCapture | hipStreamBeginCapture_spt(stream, mode) =>
        [uses(Stream, stream), begins_capture(per_thread(stream), hip.follows(CAPTURE_ADDS_MEMORY_NODES))];
    hipStreamBeginCaptureToGraph(stream, graph, after, edges, count, mode) =>
        [uses(Stream, stream), begins_capture(per_thread(stream), hip.follows(CAPTURE_ADDS_MEMORY_NODES))];
    hipStreamEndCapture | hipStreamEndCapture_spt(stream, out) =>
        [uses(Stream, stream), acquires(Graph, at(out)).unless_live(), ends_capture(per_thread(stream), at(out))];
    hipEventRecord(event, stream) => [uses(Event, event), uses(Stream, stream), records_event(event, stream)];
    hipEventRecordWithFlags(event, stream, flags) =>
        [uses(Event, event), uses(Stream, stream), records_event(event, stream)];
    hipEventRecord_spt(event, stream) =>
        [uses(Event, event), uses(Stream, stream), records_event(event, per_thread(stream))];
    hipStreamWaitEvent(stream, event, flags) => [uses(Stream, stream), uses(Event, event), waits_for_event(stream, event)];
    hipStreamWaitEvent_spt(stream, event, flags) =>
        [uses(Stream, stream), uses(Event, event), waits_for_event(per_thread(stream), event)];
    hipGraphInstantiate(out, graph, error_node, log, log_size) =>
        [uses(Graph, graph), acquires(GraphExec, at(out)), instantiates_nodes(at(out), graph, auto_free(0))];
    hipGraphInstantiateWithFlags(out, graph, flags) =>
        [uses(Graph, graph), acquires(GraphExec, at(out)), instantiates_nodes(at(out), graph, auto_free(flags))];
    hipGraphInstantiateWithParams(out, graph, parameters) =>
        [uses(Graph, graph), acquires(GraphExec, at(out)), instantiates_nodes(at(out), graph, auto_free(instantiation_flags(parameters)))];
    hipGraphExecDestroy(executable) => [releases(GraphExec, executable), drops_nodes(executable)]
        .usual_for([GraphExec]).ends_one_owner().does_not_wait();
    // From 5.5 to 6.1, an allocation node gets its memory when it is added.
    hipGraphAddMemAllocNode(out, graph, after, count, parameters) => [adds_memory_node(graph, allocation_node(parameters))]
        .fills_graph_pool();
    hipGraphAddNode(out, graph, after, count, parameters) =>
        [adds_memory_node(graph, any_node(parameters)), copies_nodes(graph, child_graph(parameters))]
        .fills_graph_pool();
    hipGraphAddChildGraphNode(out, graph, after, count, child) => [uses(Graph, child), copies_nodes(graph, child)];
    hipGraphAddMemcpyNode(out, graph, after, count, copy) => [uses_each(Array, arrays_of_copy(copy))];
    hipGraphAddMemFreeNode | hipDrvGraphAddMemFreeNode(out, graph, after, count, pointer) =>
        [adds_memory_node(graph, Some(MemoryNode::Frees { pointer }))];
    hipGraphLaunch(executable, stream) =>
        [launches(), uses(GraphExec, executable), uses(Stream, stream), runs_memory_nodes(executable, stream)];
    hipGraphLaunch_spt(executable, stream) =>
        [launches(), uses(GraphExec, executable), uses(Stream, stream), runs_memory_nodes(executable, per_thread(stream))];

    // A graph's own references to a user object go with the graph, so only the caller's are counted.
    hipUserObjectCreate(out, data, destructor, count: u32, flags) => [acquires(UserObject, at(out)).references(count)];
    hipUserObjectRetain(object, count: u32) => [retains(UserObject, object, count)];
    hipUserObjectRelease(object, count: u32) => [releases(UserObject, object).references(count)]
        .usual_for([UserObject]);
    hipGraphRetainUserObject(graph, object, count: u32, flags: u32) =>
        [releases(UserObject, object).references(count).only_if(flags == MOVE_TO_GRAPH).if_live()];
    hipGraphReleaseUserObject(graph, object, count) => [];

    // Code
    hipModuleLoad | hipModuleLoadData | hipModuleLoadFatBinary(out, code) => [acquires(Module, at(out))];
    hipModuleLoadDataEx(out, code, count, options, values) => [acquires(Module, at(out))];
    hipModuleUnload(module) => [releases(Module, module)].usual_for([Module]).ends_one_owner();
    hipLibraryLoadData | hipLibraryLoadFromFile(out, code, jit, jit_values, jit_count, options, values, count) =>
        [acquires(Library, at(out))];
    hipLibraryUnload(library) => [releases(Library, library)].usual_for([Library]).ends_one_owner();
    hipLibraryGetModule(out, library) => [borrows(Module, at(out))];
    hipLinkCreate(count, options, values, out) => [acquires(LinkState, at(out))];
    hipLinkDestroy(state) => [releases(LinkState, state)].usual_for([LinkState]);

    // Virtual memory
    hipMemAddressReserve(out, size, alignment, wish, flags) => [acquires(VmmRange, at(out))];
    hipMemAddressFree(start, size) => [releases(VmmRange, start)].usual_for([VmmRange]);
    hipMemCreate(out, size, properties, flags) =>
        [acquires(VmmHandle, at(out)).bytes(size).on_device(allocation_device(properties, hip.follows(LAYOUTS_OF_6)))];
    hipMemImportFromShareableHandle(out, shared, handle_type) =>
        [acquires(VmmHandle, at(out)), imports_physical(at(out))];
    hipMemRetainAllocationHandle(out, address) => [retains(VmmHandle, at(out), 1).only_if(hip.follows(RETAINING_COUNTS))];
    hipMemRelease(handle) => [releases(VmmHandle, handle)].usual_for([VmmHandle]);
    hipMemMap(start, size, offset, handle, flags) => [
        acquires(VmmMapping, start)
            .bytes(size)
            .holds(named(VmmHandle, handle), if hip.follows(MAPPINGS_PIN_HANDLES) { Pins } else { Refers })
    ];
    hipMemUnmap(start, size) => [
        unmaps_too_few(start, if hip.follows(UNMAP_SPANS_MAPPINGS) { 0 } else { size }),
        unmaps(start, if hip.follows(UNMAP_SPANS_MAPPINGS) { size } else { 0 })
    ].usual_for([VmmMapping]);

    // What other processes and APIs share
    // The first four words are HSA's name for the block, so the two ends may use different runtimes.
    hipIpcGetMemHandle(out, pointer) => [exports_block(pointer, words(out, 4)), exports(&[Device], pointer)];
    hipIpcOpenMemHandle(out, handle: IpcHandle, flags) =>
        [acquires(Ipc, at(out)).bytes(handle.bytes()), imports_block(at(out), words(&raw const handle as u64, 4))];
    hipIpcCloseMemHandle(pointer) => [closes_import(pointer), releases(Ipc, pointer)].usual_for([Ipc]);
    hipMemPoolExportPointer(out, pointer) => [exports(&[Device], pointer)];
    hipMemExportToShareableHandle(out, handle, handle_type, flags) =>
        [exports(&[VmmHandle], handle), exports_physical(handle, field(out, 0)), returns_descriptor(field(out, 0))];
    hipMemGetHandleForAddressRange(out, start, size, handle_type, flags) =>
        [exports(&[VmmMapping, Device], start), returns_descriptor(field(out, 0))];
    hipImportExternalMemory(out, description) => [acquires(External, at(out)).bytes(imported_bytes(description))];
    hipExternalMemoryGetMappedBuffer(out, memory, description) => [
        acquires(External, at(out))
            .bytes(mapped_bytes(description))
            .holds(named(External, memory), Pins)
            .only_if(hip.follows(MAPPED_BUFFERS_ARE_OWNED))
    ].released_by("hipFree");
    hipExternalMemoryGetMappedMipmappedArray(out, memory, description) =>
        [acquires(Mipmap, at(out)).holds(named(External, memory), Pins)];
    hipDestroyExternalMemory(memory) => [releases(External, memory)].usual_for([External]);
    hipImportExternalSemaphore(out, description) => [acquires(Semaphore, at(out))];
    hipDestroyExternalSemaphore(semaphore) => [releases(Semaphore, semaphore)].usual_for([Semaphore]);
    hipGraphicsGLRegisterBuffer(out, buffer, flags) => [acquires(GraphicsResource, at(out))];
    hipGraphicsGLRegisterImage(out, image, target, flags) => [acquires(GraphicsResource, at(out))];
    hipGraphicsUnregisterResource(graphics) => [releases(GraphicsResource, graphics)].usual_for([GraphicsResource]);
    hipGraphicsMapResources(count: i32, resources, stream) =>
        [uses(Stream, stream), acquires_each(GraphicsMapping, words(resources, count), GraphicsResource)];
    hipGraphicsUnmapResources(count: i32, resources, stream) =>
        [uses(Stream, stream), releases_each(GraphicsMapping, words(resources, count))].usual_for([GraphicsMapping]);
    hipGraphicsSubResourceGetMappedArray(out, graphics, index, level) => [borrows(View, at(out))];

    // Contexts and devices. The runtime keeps no count of a primary context.
    hipCtxCreate(out, flags, device: i32) => [acquires(Context, at(out)).on_device(device), sets_device(None)];
    hipGreenCtxCreate(out, resources, device: i32, flags) => [acquires(Context, at(out)).on_device(device)]
        .released_by("hipExecutionCtxDestroy");
    hipCtxDestroy(context) => [releases(Context, context), sets_device(None)].usual_for([Context]);
    hipExecutionCtxDestroy(context) => [releases(Context, context)];
    hipDevicePrimaryCtxRetain(out, device) => [];
    hipDevicePrimaryCtxRelease(device) => [];
    hipSetDevice(device: i32) => [sets_device(Some(device))];
    hipCtxSetCurrent | hipCtxPushCurrent | hipCtxPopCurrent(context) => [sets_device(None)];
    hipSetValidDevices(devices, count) => [sets_device(None)];
    hipDeviceReset() => [resets_device()];

    // Copies
    hipMemcpy | hipMemcpy_spt(to, from, size, direction) => [copies()];
    hipMemcpyHtoD | hipMemcpyDtoH | hipMemcpyDtoD(to, from, size) => [copies()];
    hipMemcpy2D | hipMemcpy2D_spt(to, to_pitch, from, from_pitch, width, height, direction) => [copies()];
    hipMemset | hipMemset_spt | hipMemsetD8 | hipMemsetD16 | hipMemsetD32(to, value, size) => [copies()];
    hipMemcpyAsync | hipMemcpyAsync_spt | hipMemcpyWithStream(to, from, size, direction, stream) => [copies(), uses(Stream, stream)];
    hipMemcpyHtoDAsync | hipMemcpyDtoHAsync | hipMemcpyDtoDAsync(to, from, size, stream) => [copies(), uses(Stream, stream)];
    hipMemcpyPeerAsync(to, to_device, from, from_device, size, stream) => [copies(), uses(Stream, stream)];
    hipMemcpy2DAsync | hipMemcpy2DAsync_spt(to, to_pitch, from, from_pitch, width, height, direction, stream) =>
        [copies(), uses(Stream, stream)];
    hipMemcpyToSymbolAsync | hipMemcpyToSymbolAsync_spt | hipMemcpyFromSymbolAsync | hipMemcpyFromSymbolAsync_spt
        (to, from, size, offset, direction, stream) => [copies(), uses(Stream, stream)];
    hipMemsetAsync | hipMemsetAsync_spt | hipMemsetD8Async | hipMemsetD16Async | hipMemsetD32Async(to, value, size, stream) =>
        [copies(), uses(Stream, stream)];
    hipMemset2DAsync | hipMemset2DAsync_spt(to, pitch, value, width, height, stream) => [copies(), uses(Stream, stream)];
    hipMemset3DAsync | hipMemset3DAsync_spt(to: PitchedPointer, value, extent: Extent, stream) => [copies(), uses(Stream, stream)];
    hipMemPrefetchAsync(pointer, size, device, stream) => [copies(), uses(Stream, stream)];
    hipStreamAttachMemAsync(stream, pointer, size, flags) => [uses(Stream, stream)];
    hipMemcpy2DToArray | hipMemcpy2DToArray_spt(to, x, y, from, pitch, width, height, direction) => [copies(), uses(Array, to)];
    hipMemcpy2DToArrayAsync | hipMemcpy2DToArrayAsync_spt(to, x, y, from, pitch, width, height, direction, stream) =>
        [copies(), uses(Array, to), uses(Stream, stream)];
    hipMemcpy2DFromArray | hipMemcpy2DFromArray_spt(to, pitch, from, x, y, width, height, direction) => [copies(), uses(Array, from)];
    hipMemcpy2DFromArrayAsync | hipMemcpy2DFromArrayAsync_spt(to, pitch, from, x, y, width, height, direction, stream) =>
        [copies(), uses(Array, from), uses(Stream, stream)];
    hipMemcpy2DArrayToArray(to, to_x, to_y, from, from_x, from_y, width, height, direction) => [copies(), uses_each(Array, [to, from])];
    hipMemcpyToArray(to, x, y, from, size, direction) => [copies(), uses(Array, to)];
    hipMemcpyFromArray | hipMemcpyFromArray_spt(to, from, x, y, size, direction) => [copies(), uses(Array, from)];
    hipMemcpyHtoA | hipMemcpyDtoA(to, offset, from, size) => [copies(), uses(Array, to)];
    hipMemcpyAtoH | hipMemcpyAtoD(to, from, offset, size) => [copies(), uses(Array, from)];
    hipMemcpyHtoAAsync(to, offset, from, size, stream) => [copies(), uses(Array, to), uses(Stream, stream)];
    hipMemcpyAtoHAsync(to, from, offset, size, stream) => [copies(), uses(Array, from), uses(Stream, stream)];
    hipMemcpyAtoA(to, to_offset, from, from_offset, size) => [copies(), uses_each(Array, [to, from])];
    hipMemcpy3D | hipMemcpy3D_spt(copy) => [copies(), uses_each(Array, arrays_of_copy(copy))];
    hipMemcpy3DAsync | hipMemcpy3DAsync_spt(copy, stream) => [copies(), uses_each(Array, arrays_of_copy(copy)), uses(Stream, stream)];
    hipMemcpyParam2D | hipDrvMemcpy2DUnaligned(copy) =>
        [copies(), uses_each(Array, arrays_of_2d_copy(copy, hip.follows(LAYOUTS_OF_6)))];
    hipMemcpyParam2DAsync(copy, stream) =>
        [copies(), uses_each(Array, arrays_of_2d_copy(copy, hip.follows(LAYOUTS_OF_6))), uses(Stream, stream)];
    hipDrvMemcpy3D(copy) =>
        [copies(), uses_each(Array, arrays_of_3d_copy(copy, hip.follows(LAYOUTS_OF_6)))];
    hipDrvMemcpy3DAsync(copy, stream) =>
        [copies(), uses_each(Array, arrays_of_3d_copy(copy, hip.follows(LAYOUTS_OF_6))), uses(Stream, stream)];

    // Launches
    hipLaunchKernel | hipLaunchKernel_spt | hipLaunchCooperativeKernel | hipLaunchCooperativeKernel_spt
        (kernel, grid: Dim3, block: Dim3, arguments, shared, stream) => [launches(), uses(Stream, stream)];
    hipExtLaunchKernel(kernel, grid: Dim3, block: Dim3, arguments, shared, stream, start, stop, flags) =>
        [launches(), uses(Stream, stream), uses_each(Event, [start, stop])];
    hipModuleLaunchKernel(kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra) => [launches(), uses(Stream, stream)];
    hipModuleLaunchCooperativeKernel(kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments) => [launches(), uses(Stream, stream)];
    hipExtModuleLaunchKernel | _Z24hipExtModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_j
        (kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra, start, stop, flags) =>
        [launches(), uses(Stream, stream), uses_each(Event, [start, stop])];
    hipHccModuleLaunchKernel | _Z24hipHccModuleLaunchKernelP18ihipModuleSymbol_tjjjjjjmP12ihipStream_tPPvS4_P11ihipEvent_tS6_
        (kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra, start, stop) =>
        [launches(), uses(Stream, stream), uses_each(Event, [start, stop])];
    hipGraphUpload(executable, stream) => [uses(GraphExec, executable), uses(Stream, stream)];
    hipLaunchHostFunc | hipLaunchHostFunc_spt(stream, function, data) => [uses(Stream, stream)];
    hipStreamAddCallback | hipStreamAddCallback_spt(stream, function, data, flags) => [uses(Stream, stream)];

    // Synchronization
    hipDeviceSynchronize() => [waits()];
    hipStreamSynchronize | hipStreamSynchronize_spt(stream) => [waits(), uses(Stream, stream)];
    hipEventSynchronize(event) => [waits(), uses(Event, event)];
    hipStreamQuery | hipStreamQuery_spt(stream) => [uses(Stream, stream)];
    hipEventQuery(event) => [uses(Event, event)];
    hipEventElapsedTime(out, start, stop) => [copies(), uses_each(Event, [start, stop])];
    hipStreamWaitValue32 | hipStreamWaitValue64(stream, pointer, value, flags, mask) => [uses(Stream, stream)];
    hipStreamWriteValue32 | hipStreamWriteValue64(stream, pointer, value, flags) => [uses(Stream, stream)];
    hipStreamBatchMemOp(stream, count, operations, flags) => [uses(Stream, stream)];
    hipSignalExternalSemaphoresAsync | hipWaitExternalSemaphoresAsync(semaphores, parameters, count, stream) =>
        [uses(Stream, stream)];

    // Questions about a handle
    hipStreamGetFlags | hipStreamGetFlags_spt | hipStreamGetPriority | hipStreamGetPriority_spt | hipStreamGetDevice
        | hipStreamIsCapturing | hipStreamIsCapturing_spt(stream, out) => [uses(Stream, stream)];
    hipStreamGetCaptureInfo | hipStreamGetCaptureInfo_spt | hipExtStreamGetCUMask(stream, first, second) => [uses(Stream, stream)];
    hipGetChannelDesc | hipArrayGetDescriptor | hipArray3DGetDescriptor(out, array) => [uses(Array, array)];
    hipArrayGetInfo(channels, extent, flags, array) => [uses(Array, array)];

    // Profilers
    hipRegisterTracerCallback(callback) => { |real| registers_tracer(hip, real) };
    hipRegisterApiCallback(call, callback, data) => { |real| registers_tracer(hip, real) };

    // These only show that the program uses HIP, so that one which makes no handle is clean.
    hipInit | hipGetDeviceCount | hipGetDevice | hipRuntimeGetVersion(argument) => [];
    hipGetDeviceProperties | hipGetDevicePropertiesR0000 | hipGetDevicePropertiesR0600(out, device) => [];
    hipMemGetInfo(available, total) => [];
    hipGetSymbolAddress(out, symbol) => [];
}
