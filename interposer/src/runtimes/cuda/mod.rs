//! NVIDIA's driver API, in which HIP for NVIDIA and the CUDA runtime both end.

mod contexts;
mod fronts;
pub mod late;
mod layouts;
mod lookup;
mod rules;
mod table;

use hipleak_recording::Api;

use crate::intercept::names::has_telling_word;
use crate::intercept::{Conventions, Table, Tier};

pub static TABLE: Table = Table {
    name: "CUDA",
    tier: Tier::Runtime,
    rows: &table::ROWS,
    library: "libcuda.so",
    telltales: &[],
    first_exports: rules::FIRST_EXPORTS,
    conventions: Conventions {
        out_of_memory: 2,
        // Invalidated, and unjoined.
        capture_is_lost: &[901, 904],
        per_thread_stream: layouts::PER_THREAD_STREAM,
    },
    gpu_vendor: hipleak_recording::Vendor::Nvidia,
    kind_rules: rules::of_kind,
    plain_name,
    is_suspect,
    advises,
    inquiries: |object| Box::new(contexts::Driver::of(object)),
};

/// Names that seem to create or release something and need no hook, with the reason.
const EXCUSED: [(&str, &str); 20] = [
    ("cuDeviceRegisterAsyncNotification", "sets a callback"),
    ("cuDeviceUnregisterAsyncNotification", "the same"),
    ("cuLogsRegisterCallback", "the same"),
    ("cuLogsUnregisterCallback", "the same"),
    ("cuFuncLoad", "a function belongs to its module"),
    ("cuGraphConditionalHandleCreate", "it belongs to its graph"),
    ("cuGraphDestroyNode", "the same"),
    ("cuGraphMemAllocNodeGetParams", "only reads"),
    ("cuGraphMemFreeNodeGetParams", "only reads"),
    ("cuGraphNodeFindInClone", "only reads"),
    ("cuGLSetBufferObjectMapFlags", "only sets flags"),
    ("cuGraphicsResourceSetMapFlags", "only sets flags"),
    ("cuMemMapArrayAsync", "such a mapping ends with its array"),
    ("cuMulticastBindAddr", "a binding ends with its multicast object"),
    ("cuMulticastBindMem", "the same"),
    ("cuMulticastUnbind", "the same"),
    ("cuTensorMapEncodeIm2col", "returns a plain value"),
    ("cuTensorMapEncodeIm2colWide", "the same"),
    ("cuTensorMapEncodeTiled", "the same"),
    ("cuTensorMapReplaceAddress", "the same"),
];

/// From `cuStreamBeginCapture_v2_ptsz` to `cuStreamBeginCapture`.
fn plain_name(export: &str) -> &str {
    export.split_once('_').map_or(export, |(name, _)| name)
}

fn is_suspect(export: &str) -> bool {
    let name = plain_name(export);
    name.strip_prefix("cu").is_some_and(|rest| rest.starts_with(char::is_uppercase))
        && has_telling_word(name)
        && EXCUSED.iter().all(|(excused, _)| *excused != name)
}

fn advises(api: &mut Api) {
    (api.views_are_borrowed, api.textures_pin_nothing) = (true, true);
    api.fronts = fronts::all();
}
