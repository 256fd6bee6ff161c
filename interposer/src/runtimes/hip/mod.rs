//! HIP on AMD's GPUs.

mod devices;
mod layouts;
pub mod rtc;
mod rules;
#[cfg(test)]
mod samples;
mod table;

use hipleak_recording::Api;

use crate::intercept::names::{demangled, has_telling_word};
use crate::intercept::{Conventions, Table, Tier};

pub static TABLE: Table = Table {
    name: "HIP",
    tier: Tier::Runtime,
    rows: &table::ROWS,
    library: "libamdhip64",
    telltales: &[c"hipRuntimeGetVersion", c"hipGetStreamDeviceId", c"__hipRegisterFatBinary"],
    first_exports: rules::FIRST_EXPORTS,
    conventions: Conventions {
        out_of_memory: 2,
        // Invalidated, and unjoined.
        capture_is_lost: &[901, 904],
        per_thread_stream: layouts::PER_THREAD_STREAM,
    },
    gpu_vendor: hipleak_recording::Vendor::Amd,
    kind_rules: rules::of_kind,
    plain_name: demangled,
    is_suspect,
    advises,
    inquiries: |object| Box::new(devices::Hip::of(object)),
};

/// Names that seem to create or release something and need no hook, with the reason.
const EXCUSED: [(&str, &str); 8] = [
    ("hipCreateChannelDesc", "returns a plain value"),
    ("hipGraphDestroyNode", "a node belongs to its graph"),
    ("hipGraphMemAllocNodeGetParams", "only reads"),
    ("hipGraphMemFreeNodeGetParams", "only reads"),
    ("hipGraphNodeFindInClone", "only reads"),
    ("hipMemMapArrayAsync", "the runtime always refuses it"),
    ("hipProfilerRegisterChunkCallbackExt", "sets a profiler's callback"),
    ("hipRegisterActivityCallback", "sets a profiler's callback"),
];

fn is_suspect(export: &str) -> bool {
    let name = demangled(export);
    name.starts_with("hip")
        && has_telling_word(name)
        && EXCUSED.iter().all(|(excused, _)| *excused != name)
        && rtc::ROWS.all.iter().all(|row| row.name() != name)
}

fn advises(api: &mut Api) {
    api.views_end_with_parent = Some(rules::VIEWS_END_WITH_PARENT.version());
    api.upstream =
        "Try a newer ROCm, and if it stays, send this finding to AMD at https://github.com/ROCm/ROCm/issues."
            .to_owned();
}

#[cfg(test)]
mod tests {
    use super::is_suspect;

    #[test]
    fn only_names_that_create_or_release_are_suspect() {
        for name in ["hipWidgetCreate", "hipMallocWidget", "hipWidgetDestroy_spt", "_Z13hipFreeWidgetPv"] {
            assert!(is_suspect(name), "{name}");
        }
        for name in ["hipGetMappedWidget", "hipCreateChannelDesc", "hsa_queue_create", "_Z999hipFree", "_Z"] {
            assert!(!is_suspect(name), "{name}");
        }
    }
}
