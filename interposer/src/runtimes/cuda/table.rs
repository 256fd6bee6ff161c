//! One row for each of the driver's calls that we hook: its prototype, and what it does.
//!
//! `_v2` and so on are later versions, and `_ptsz` and `_ptds` take the null stream for the
//! thread's own. `docs/tracked.md` derives from this table.

use hipleak_recording::kind::Kind::*;
use hipleak_tracker::Hold::{Pins, Refers};

use super::contexts::*;
use super::layouts::*;
use super::lookup::hands_out_hook;
use super::rules::*;
use crate::intercept::arguments::*;
use crate::intercept::effects::*;
use crate::intercept::graphs::*;
use crate::intercept::hooks;
use crate::intercept::sharing::{closes_import, exports_block, imports_block};

hooks! { |cuda|
    // Ways in
    cuInit(flags) => [starts()];
    cuGetProcAddress(name, out, version, flags) => { |real| hands_out_hook(cuda, real(), name, out) };
    cuGetProcAddress_v2(name, out, version, flags, outcome) => { |real| hands_out_hook(cuda, real(), name, out) };

    // Pointers
    cuMemAlloc_v2(out, size) => [acquires(Device, at(out)).bytes(size)];
    cuMemAlloc(out, size: u32) => [acquires(Device, narrow(out)).bytes(size.into())];
    cuMemAllocPitch_v2(out, pitch, width, height, element) =>
        [acquires(Device, at(out)).bytes(pitched(at(pitch), width, &[height]))];
    cuMemAllocPitch(out, pitch, width: u32, height: u32, element) =>
        [acquires(Device, narrow(out)).bytes(pitched(narrow(pitch), width.into(), &[height.into()]))];
    cuMemAllocManaged(out, size, flags) => [acquires(Managed, at(out)).bytes(size)];
    cuMemAllocHost_v2(out, size) => [acquires(Pinned, at(out)).bytes(size)];
    cuMemAllocHost(out, size: u32) => [acquires(Pinned, at(out)).bytes(size.into())];
    cuMemHostAlloc(out, size, flags) => [acquires(Pinned, at(out)).bytes(size)];
    cuMemFree_v2(pointer) => [releases(Device, pointer)].usual_for([Device, Managed]);
    cuMemFree(pointer: u32) => [releases(Device, pointer.into())];
    cuMemFreeHost(pointer) => [releases(Pinned, pointer)].usual_for([Pinned]);
    cuMemHostRegister | cuMemHostRegister_v2(pointer, size, flags) => [acquires(Registered, pointer).bytes(size)];
    cuMemHostUnregister(pointer) => [releases(Registered, pointer)].usual_for([Registered]);

    // Pools
    cuMemAllocAsync(out, size, stream) =>
        [uses(Stream, stream), acquires(Device, at(out)).bytes(size).in_stream_order(stream, None)]
        .released_by("cuMemFreeAsync");
    cuMemAllocAsync_ptsz(out, size, stream) =>
        [uses(Stream, stream), acquires(Device, at(out)).bytes(size).in_stream_order(per_thread(stream), None)];
    cuMemAllocFromPoolAsync(out, size, pool, stream) =>
        [uses(Pool, pool), uses(Stream, stream), acquires(Device, at(out)).bytes(size).in_stream_order(stream, Some(pool))]
        .released_by("cuMemFreeAsync");
    cuMemAllocFromPoolAsync_ptsz(out, size, pool, stream) => [
        uses(Pool, pool),
        uses(Stream, stream),
        acquires(Device, at(out)).bytes(size).in_stream_order(per_thread(stream), Some(pool))
    ];
    cuMemPoolImportPointer(out, pool, data) => [acquires(Device, at(out)).in_stream_order(0, Some(pool))];
    cuMemFreeAsync(pointer, stream) =>
        [uses(Stream, stream), releases(Device, pointer).in_stream_order(stream), captures_free(pointer, stream)];
    cuMemFreeAsync_ptsz(pointer, stream) => [
        uses(Stream, stream),
        releases(Device, pointer).in_stream_order(per_thread(stream)),
        captures_free(pointer, per_thread(stream))
    ];
    cuMemPoolCreate(out, properties) => [acquires(Pool, at(out)).on_device(pool_device(properties))];
    cuMemPoolImportFromShareableHandle(out, shared, handle_type, flags) => [acquires(Pool, at(out))];
    cuMemPoolDestroy(pool) => [releases(Pool, pool)].usual_for([Pool]);
    cuDeviceGetDefaultMemPool | cuDeviceGetMemPool(out, device: i32) => [names_pool(at(out), device)];
    cuMemGetDefaultMemPool | cuMemGetMemPool(out, location, memory_type) => [names_pool(at(out), location_device(location))];
    cuDeviceSetMemPool(device: i32, pool) => [selects_pool(pool, device)];
    cuMemSetMemPool(location, memory_type, pool) => [selects_pool(pool, location_device(location))];
    cuMemPoolSetAttribute(pool, attribute: u32, value) => [resets_high_water(pool, attribute == USED_HIGH)];

    // Arrays, mipmapped arrays and their level views
    cuArrayCreate_v2(out, shape) => [acquires(Array, at(out)).bytes(image_2d(shape).bytes(1))];
    cuArrayCreate(out, shape) => [acquires(Array, at(out)).bytes(narrow_image_2d(shape).bytes(1))];
    cuArray3DCreate_v2(out, shape) => [acquires(Array, at(out)).bytes(image_3d(shape).bytes(1))];
    cuArray3DCreate(out, shape) => [acquires(Array, at(out)).bytes(narrow_image_3d(shape).bytes(1))];
    cuArrayGetPlane(out, array, plane) => [uses(Array, array), borrows(View, at(out))];
    cuArrayDestroy(array) => [releases_unless_view(Array, array)].usual_for([Array]);
    cuMipmappedArrayCreate(out, shape, levels: u32) => [acquires(Mipmap, at(out)).bytes(image_3d(shape).bytes(levels))];
    cuMipmappedArrayGetLevel(out, mipmap, level) => [uses(Mipmap, mipmap), lends_view(at(out), mipmap)];
    cuMipmappedArrayDestroy(mipmap) => [releases(Mipmap, mipmap)].usual_for([Mipmap]);

    // Textures and surfaces
    cuTexObjectCreate(out, of, texture, view) =>
        [uses_image(resource(of)), acquires(Texture, at(out)).holds(resource(of), Refers)];
    cuTexObjectDestroy(texture) => [releases(Texture, texture)].usual_for([Texture]);
    cuTexRefCreate(out) => [acquires(Texture, at(out))].released_by("cuTexRefDestroy");
    cuTexRefDestroy(reference) => [releases(Texture, reference).may_be_unseen()];
    cuTexRefSetArray | cuSurfRefSetArray(reference, array, flags) => [uses(Array, array)];
    cuTexRefSetMipmappedArray(reference, mipmap, flags) => [uses(Mipmap, mipmap)];
    cuSurfObjectCreate(out, of) => [uses_image(resource(of)), acquires(Surface, at(out)).holds(resource(of), Refers)];
    cuSurfObjectDestroy(surface) => [releases(Surface, surface)].usual_for([Surface]);

    // Streams and events
    cuStreamCreate(out, flags) => [acquires(Stream, at(out))];
    cuStreamCreateWithPriority(out, flags, priority) => [acquires(Stream, at(out))];
    cuGreenCtxStreamCreate(out, context, flags, priority) => [acquires(Stream, at(out))];
    cuStreamDestroy | cuStreamDestroy_v2(stream) => [releases(Stream, stream), leaves_capture(stream)].usual_for([Stream]);
    cuEventCreate(out, flags) => [acquires(Event, at(out))];
    cuIpcOpenEventHandle(out, handle: IpcHandle) => [acquires(Event, at(out))];
    cuEventDestroy | cuEventDestroy_v2(event) => [releases(Event, event), forgets_event(event)].usual_for([Event]);

    // Graphs and capture
    cuGraphCreate(out, flags) => [acquires(Graph, at(out))];
    cuGraphClone(out, graph) => [uses(Graph, graph), acquires(Graph, at(out)), copies_nodes(at(out), graph)];
    cuGraphChildGraphNodeGetGraph(node, out) => [borrows(Graph, at(out))];
    cuStreamGetCaptureInfo_v2 | cuStreamGetCaptureInfo_v2_ptsz(stream, status, id, out, after, count) =>
        [uses(Stream, stream), borrows(Graph, captured_graph(status, out))];
    cuStreamGetCaptureInfo_v3 | cuStreamGetCaptureInfo_v3_ptsz(stream, status, id, out, after, edges, count) =>
        [uses(Stream, stream), borrows(Graph, captured_graph(status, out))];
    cuGraphDestroy(graph) => [releases(Graph, graph), drops_nodes(graph)].usual_for([Graph]);
    cuStreamBeginCapture | cuStreamBeginCapture_ptsz(stream) => [uses(Stream, stream), begins_capture(per_thread(stream), true)];
    cuStreamBeginCapture_v2 | cuStreamBeginCapture_v2_ptsz(stream, mode) =>
        [uses(Stream, stream), begins_capture(per_thread(stream), true)];
    cuStreamBeginCaptureToGraph | cuStreamBeginCaptureToGraph_ptsz(stream, graph, after, edges, count, mode) =>
        [uses(Stream, stream), begins_capture(per_thread(stream), true), captures_into(graph)];
    cuStreamEndCapture | cuStreamEndCapture_ptsz(stream, out) => [
        uses(Stream, stream),
        acquires(Graph, at(out)).only_if(!was_capture_target(cuda, at(out))),
        ends_capture(per_thread(stream), at(out))
    ];
    cuEventRecord(event, stream) => [uses(Event, event), uses(Stream, stream), records_event(event, stream)];
    cuEventRecordWithFlags(event, stream, flags) => [uses(Event, event), uses(Stream, stream), records_event(event, stream)];
    cuEventRecord_ptsz(event, stream) => [uses(Event, event), uses(Stream, stream), records_event(event, per_thread(stream))];
    cuEventRecordWithFlags_ptsz(event, stream, flags) =>
        [uses(Event, event), uses(Stream, stream), records_event(event, per_thread(stream))];
    cuStreamWaitEvent(stream, event, flags) => [uses(Stream, stream), uses(Event, event), waits_for_event(stream, event)];
    cuStreamWaitEvent_ptsz(stream, event, flags) =>
        [uses(Stream, stream), uses(Event, event), waits_for_event(per_thread(stream), event)];
    cuGraphInstantiate | cuGraphInstantiate_v2(out, graph, error_node, log, log_size) =>
        [uses(Graph, graph), acquires(GraphExec, at(out)), instantiates_nodes(at(out), graph, AutoFree::Nothing)];
    cuGraphInstantiateWithFlags | cuGraphInstantiateWithParams | cuGraphInstantiateWithParams_ptsz(out, graph, options) =>
        [uses(Graph, graph), acquires(GraphExec, at(out)), instantiates_nodes(at(out), graph, AutoFree::Nothing)];
    cuGraphExecDestroy(executable) => [releases(GraphExec, executable), drops_nodes(executable)].usual_for([GraphExec]);
    cuGraphAddMemAllocNode(out, graph, after, count, parameters) => [adds_memory_node(graph, allocation_node(parameters))];
    cuGraphAddMemFreeNode(out, graph, after, count, pointer) => [adds_memory_node(graph, Some(MemoryNode::Frees { pointer }))];
    cuGraphAddNode(out, graph, after, count, parameters) => [
        releases(Graph, moved_graph(parameters)).if_live(),
        adds_memory_node(graph, any_node(parameters)),
        copies_nodes(graph, child_graph(parameters)),
        borrows_each(Graph, graphs_of_node(parameters))
    ];
    cuGraphAddNode_v2(out, graph, after, edges, count, parameters) => [
        releases(Graph, moved_graph(parameters)).if_live(),
        adds_memory_node(graph, any_node(parameters)),
        copies_nodes(graph, child_graph(parameters)),
        borrows_each(Graph, graphs_of_node(parameters))
    ];
    cuGraphAddChildGraphNode(out, graph, after, count, child) => [uses(Graph, child), copies_nodes(graph, child)];
    cuGraphAddMemcpyNode(out, graph, after, count, copy, context) => [uses_each(Array, arrays_of_3d_copy(copy))];
    cuGraphLaunch(executable, stream) =>
        [launches(), uses(GraphExec, executable), uses(Stream, stream), runs_memory_nodes(executable, stream)];
    cuGraphLaunch_ptsz(executable, stream) =>
        [launches(), uses(GraphExec, executable), uses(Stream, stream), runs_memory_nodes(executable, per_thread(stream))];

    // A graph's own references to a user object go with the graph, so only the caller's are counted.
    cuUserObjectCreate(out, data, destructor, count: u32, flags) => [acquires(UserObject, at(out)).references(count)];
    cuUserObjectRetain(object, count: u32) => [retains(UserObject, object, count)];
    cuUserObjectRelease(object, count: u32) => [releases(UserObject, object).references(count)].usual_for([UserObject]);
    cuGraphRetainUserObject(graph, object, count: u32, flags: u32) =>
        [releases(UserObject, object).references(count).only_if(flags == MOVE_TO_GRAPH).if_live()];
    cuGraphReleaseUserObject(graph, object, count) => [];

    // Code. The CUDA runtime loads some in private, and unloads it through these calls.
    cuModuleLoad | cuModuleLoadData | cuModuleLoadFatBinary(out, code) => [acquires(Module, at(out))];
    cuModuleLoadDataEx(out, code, count, options, values) => [acquires(Module, at(out))];
    cuModuleUnload(module) => [releases(Module, module).may_be_unseen()].usual_for([Module]);
    cuLibraryLoadData(out, code, jit, jit_values, jit_count, options, values, count) =>
        [borrows(Library, at(out)), acquires(Library, at(out)).only_if(!is_compiled_in(code))];
    cuLibraryLoadFromFile(out, path, jit, jit_values, jit_count, options, values, count) => [acquires(Library, at(out))];
    cuLibraryUnload(library) => [releases(Library, library).may_be_unseen()].usual_for([Library]);
    cuLibraryGetModule(out, library) => [borrows(Module, at(out))];
    cuLinkCreate | cuLinkCreate_v2(count, options, values, out) => [acquires(LinkState, at(out))];
    cuLinkDestroy(state) => [releases(LinkState, state)].usual_for([LinkState]);

    // Virtual memory
    cuMemAddressReserve(out, size, alignment, wish, flags) => [acquires(VmmRange, at(out))];
    cuMemAddressFree(start, size) => [releases(VmmRange, start)].usual_for([VmmRange]);
    cuMemCreate(out, size, properties, flags) => [acquires(VmmHandle, at(out)).bytes(size).on_device(allocation_device(properties))];
    cuMulticastCreate(out, properties) => [acquires(VmmHandle, at(out))];
    cuMemImportFromShareableHandle(out, shared, handle_type) => [acquires(VmmHandle, at(out))];
    cuMemRetainAllocationHandle(out, address) => [retains(VmmHandle, at(out), 1)];
    cuMemRelease(handle) => [releases(VmmHandle, handle)].usual_for([VmmHandle]);
    cuMemMap(start, size, offset, handle, flags) => [acquires(VmmMapping, start).bytes(size).holds(named(VmmHandle, handle), Pins)];
    cuMemUnmap(start, size) => [unmaps(start, size)].usual_for([VmmMapping]);

    // What other processes and APIs share
    cuIpcGetMemHandle(out, pointer) => [exports_block(pointer, words(out, 8))];
    cuIpcOpenMemHandle | cuIpcOpenMemHandle_v2(out, handle: IpcHandle, flags) =>
        [acquires(Ipc, at(out)), imports_block(at(out), words(&raw const handle as u64, 8))];
    cuIpcCloseMemHandle(pointer) => [closes_import(pointer), releases(Ipc, pointer)].usual_for([Ipc]);
    cuImportExternalMemory(out, description) => [acquires(External, at(out)).bytes(field(description, 24))];
    cuExternalMemoryGetMappedBuffer(out, memory, description) =>
        [acquires(External, at(out)).bytes(field(description, 8)).holds(named(External, memory), Pins)].released_by("cuMemFree");
    cuExternalMemoryGetMappedMipmappedArray(out, memory, description) =>
        [acquires(Mipmap, at(out)).holds(named(External, memory), Pins)];
    cuDestroyExternalMemory(memory) => [releases(External, memory)].usual_for([External]);
    cuImportExternalSemaphore(out, description) => [acquires(Semaphore, at(out))];
    cuDestroyExternalSemaphore(semaphore) => [releases(Semaphore, semaphore)].usual_for([Semaphore]);
    cuGraphicsGLRegisterBuffer | cuGraphicsEGLRegisterImage | cuGraphicsVDPAURegisterOutputSurface
        | cuGraphicsVDPAURegisterVideoSurface(out, object, flags) => [acquires(GraphicsResource, at(out))];
    cuGraphicsGLRegisterImage(out, image, target, flags) => [acquires(GraphicsResource, at(out))];
    cuGraphicsUnregisterResource(graphics) => [releases(GraphicsResource, graphics)].usual_for([GraphicsResource]);
    cuGraphicsMapResources | cuGraphicsMapResources_ptsz(count: i32, resources, stream) =>
        [uses(Stream, stream), acquires_each(GraphicsMapping, words(resources, count), GraphicsResource)];
    cuGraphicsUnmapResources | cuGraphicsUnmapResources_ptsz(count: i32, resources, stream) =>
        [uses(Stream, stream), releases_each(GraphicsMapping, words(resources, count))].usual_for([GraphicsMapping]);
    cuGraphicsSubResourceGetMappedArray(out, graphics, index, level) => [borrows(View, at(out))];
    cuGraphicsResourceGetMappedMipmappedArray(out, graphics) => [borrows(Mipmap, at(out))];
    cuGLRegisterBufferObject(buffer: u32) => [acquires(GraphicsResource, buffer.into())].released_by("cuGLUnregisterBufferObject");
    cuGLUnregisterBufferObject(buffer: u32) => [releases(GraphicsResource, buffer.into())];
    cuGLMapBufferObject | cuGLMapBufferObject_v2 | cuGLMapBufferObject_v2_ptds(out, size, buffer: u32) =>
        [acquires(GraphicsMapping, buffer.into())].released_by("cuGLUnmapBufferObject");
    cuGLMapBufferObjectAsync | cuGLMapBufferObjectAsync_v2 | cuGLMapBufferObjectAsync_v2_ptsz(out, size, buffer: u32, stream) =>
        [acquires(GraphicsMapping, buffer.into())].released_by("cuGLUnmapBufferObjectAsync");
    cuGLUnmapBufferObject(buffer: u32) => [releases(GraphicsMapping, buffer.into())];
    cuGLUnmapBufferObjectAsync(buffer: u32, stream) => [releases(GraphicsMapping, buffer.into())];
    cuEGLStreamConsumerConnect(out, stream) => [acquires(GraphicsResource, at(out))].released_by("cuEGLStreamConsumerDisconnect");
    cuEGLStreamConsumerConnectWithFlags(out, stream, flags) =>
        [acquires(GraphicsResource, at(out))].released_by("cuEGLStreamConsumerDisconnect");
    cuEGLStreamProducerConnect(out, stream, width, height) =>
        [acquires(GraphicsResource, at(out))].released_by("cuEGLStreamProducerDisconnect");
    cuEGLStreamConsumerDisconnect | cuEGLStreamProducerDisconnect(connection) => [releases(GraphicsResource, at(connection))];
    cuEGLStreamConsumerAcquireFrame(connection, out, stream, timeout) =>
        [acquires(GraphicsMapping, at(out))].released_by("cuEGLStreamConsumerReleaseFrame");
    cuEGLStreamConsumerReleaseFrame(connection, frame, stream) => [releases(GraphicsMapping, frame)];

    // Contexts. Every copy of the CUDA runtime retains the primary one, so that is owed by nobody.
    cuCtxCreate | cuCtxCreate_v2 | cuGLCtxCreate | cuGLCtxCreate_v2(out, flags, device: i32) =>
        [acquires(Context, at(out)).on_device(device), opens_context(at(out), device)];
    cuCtxCreate_v3(out, affinities, count, flags, device: i32) =>
        [acquires(Context, at(out)).on_device(device), opens_context(at(out), device)];
    cuCtxCreate_v4(out, parameters, flags, device: i32) =>
        [acquires(Context, at(out)).on_device(device), opens_context(at(out), device)];
    cuVDPAUCtxCreate | cuVDPAUCtxCreate_v2(out, flags, device: i32, video_device, find) =>
        [acquires(Context, at(out)).on_device(device), opens_context(at(out), device)];
    cuCtxAttach(out, flags) => [retains(Context, at(out), 1)].released_by("cuCtxDetach");
    cuCtxDestroy | cuCtxDestroy_v2(context) => [releases(Context, context).may_be_unseen(), ends_context(context)]
        .usual_for([Context]).ends_context();
    cuCtxDetach(context) => [releases(Context, context).may_be_unseen(), ends_context(context)].ends_context();
    cuGreenCtxCreate(out, resources, device: i32, flags) => [acquires(Context, at(out)).on_device(device)]
        .released_by("cuGreenCtxDestroy");
    cuGreenCtxDestroy(context) => [releases(Context, context)];
    cuDevicePrimaryCtxRetain(out, device) => [];
    cuDevicePrimaryCtxRelease | cuDevicePrimaryCtxRelease_v2(device: i32) => [releases_primary(device)].ends_context();
    cuDevicePrimaryCtxReset | cuDevicePrimaryCtxReset_v2(device: i32) => [resets_primary(device)];

    // Copies
    cuMemcpyAsync | cuMemcpyAsync_ptsz | cuMemcpyHtoDAsync_v2 | cuMemcpyHtoDAsync_v2_ptsz | cuMemcpyDtoHAsync_v2
        | cuMemcpyDtoHAsync_v2_ptsz | cuMemcpyDtoDAsync_v2 | cuMemcpyDtoDAsync_v2_ptsz(to, from, size, stream) =>
        [copies(), uses(Stream, stream)];
    cuMemcpyPeerAsync | cuMemcpyPeerAsync_ptsz(to, to_context, from, from_context, size, stream) => [copies(), uses(Stream, stream)];
    cuMemsetD8Async | cuMemsetD8Async_ptsz | cuMemsetD16Async | cuMemsetD16Async_ptsz | cuMemsetD32Async
        | cuMemsetD32Async_ptsz(to, value, count, stream) => [copies(), uses(Stream, stream)];
    cuMemsetD2D8Async | cuMemsetD2D8Async_ptsz | cuMemsetD2D32Async | cuMemsetD2D32Async_ptsz
        (to, pitch, value, width, height, stream) => [copies(), uses(Stream, stream)];
    cuMemPrefetchAsync | cuMemPrefetchAsync_ptsz(pointer, size, device, stream) => [copies(), uses(Stream, stream)];
    cuMemPrefetchAsync_v2 | cuMemPrefetchAsync_v2_ptsz(pointer, size, location, flags, stream) => [copies(), uses(Stream, stream)];
    cuMemcpyHtoA_v2 | cuMemcpyHtoA_v2_ptds | cuMemcpyDtoA_v2 | cuMemcpyDtoA_v2_ptds(to, offset, from, size) => [copies(), uses(Array, to)];
    cuMemcpyAtoH_v2 | cuMemcpyAtoH_v2_ptds | cuMemcpyAtoD_v2 | cuMemcpyAtoD_v2_ptds(to, from, offset, size) => [copies(), uses(Array, from)];
    cuMemcpyHtoAAsync_v2 | cuMemcpyHtoAAsync_v2_ptsz(to, offset, from, size, stream) => [copies(), uses(Array, to), uses(Stream, stream)];
    cuMemcpyAtoHAsync_v2 | cuMemcpyAtoHAsync_v2_ptsz(to, from, offset, size, stream) => [copies(), uses(Array, from), uses(Stream, stream)];
    cuMemcpyAtoA_v2 | cuMemcpyAtoA_v2_ptds(to, to_offset, from, from_offset, size) => [copies(), uses_each(Array, [to, from])];
    cuMemcpy2D_v2 | cuMemcpy2D_v2_ptds | cuMemcpy2DUnaligned_v2 | cuMemcpy2DUnaligned_v2_ptds(copy) =>
        [copies(), uses_each(Array, arrays_of_2d_copy(copy))];
    cuMemcpy2DAsync_v2 | cuMemcpy2DAsync_v2_ptsz(copy, stream) => [copies(), uses_each(Array, arrays_of_2d_copy(copy)), uses(Stream, stream)];
    cuMemcpy3D_v2 | cuMemcpy3D_v2_ptds | cuMemcpy3DPeer | cuMemcpy3DPeer_ptds(copy) => [copies(), uses_each(Array, arrays_of_3d_copy(copy))];
    cuMemcpy3DAsync_v2 | cuMemcpy3DAsync_v2_ptsz | cuMemcpy3DPeerAsync | cuMemcpy3DPeerAsync_ptsz(copy, stream) =>
        [copies(), uses_each(Array, arrays_of_3d_copy(copy)), uses(Stream, stream)];
    cuMemcpy | cuMemcpy_ptds | cuMemcpyHtoD_v2 | cuMemcpyHtoD_v2_ptds | cuMemcpyDtoH_v2 | cuMemcpyDtoH_v2_ptds
        | cuMemcpyDtoD_v2 | cuMemcpyDtoD_v2_ptds(to, from, size) => [copies()];
    cuMemsetD8_v2 | cuMemsetD8_v2_ptds | cuMemsetD32_v2 | cuMemsetD32_v2_ptds(to, value, count) => [copies()];

    // Launches
    cuLaunchKernel | cuLaunchKernel_ptsz(kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments, extra) =>
        [launches(), uses(Stream, stream)];
    cuLaunchCooperativeKernel | cuLaunchCooperativeKernel_ptsz(kernel, gx, gy, gz, bx, by, bz, shared, stream, arguments) =>
        [launches(), uses(Stream, stream)];
    cuLaunchKernelEx | cuLaunchKernelEx_ptsz(configuration, kernel, arguments, extra) =>
        [launches(), uses(Stream, stream_of_launch(configuration))];
    cuGraphUpload | cuGraphUpload_ptsz(executable, stream) => [uses(GraphExec, executable), uses(Stream, stream)];
    cuLaunchHostFunc | cuLaunchHostFunc_ptsz(stream, function, data) => [uses(Stream, stream)];
    cuStreamAddCallback | cuStreamAddCallback_ptsz(stream, function, data, flags) => [uses(Stream, stream)];

    // Synchronization
    cuCtxSynchronize() => [waits()];
    cuCtxSynchronize_v2(context) => [waits()];
    cuStreamSynchronize | cuStreamSynchronize_ptsz(stream) => [waits(), uses(Stream, stream)];
    cuEventSynchronize(event) => [waits(), uses(Event, event)];
    cuStreamQuery | cuStreamQuery_ptsz(stream) => [uses(Stream, stream)];
    cuEventQuery(event) => [uses(Event, event)];
    cuEventElapsedTime | cuEventElapsedTime_v2(out, start, stop) => [copies(), uses_each(Event, [start, stop])];

    // Questions about a handle
    cuStreamGetFlags | cuStreamGetFlags_ptsz | cuStreamGetPriority | cuStreamGetPriority_ptsz | cuStreamGetCtx
        | cuStreamGetCtx_ptsz | cuStreamIsCapturing | cuStreamIsCapturing_ptsz(stream, out) => [uses(Stream, stream)];
    cuArrayGetDescriptor_v2 | cuArray3DGetDescriptor_v2(out, array) => [uses(Array, array)];
}
