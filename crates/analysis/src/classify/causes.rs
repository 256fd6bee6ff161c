//! The calls that explain why memory stayed: an export, or a release that failed or fell short.

use std::collections::BTreeMap;

use hipleak_recording::kind::Kind;
use hipleak_recording::{Cause, HandleId, HandleRecord, Recording};
use hipleak_report::{Finding, Role};
use rustc_hash::FxHashMap;

use super::wording::noun;

pub fn role(cause: Cause) -> Role {
    match cause {
        Cause::Export | Cause::OpenDescriptor => Role::Exported,
        Cause::FailedRelease => Role::ReleaseFailed,
        Cause::PartialRelease => Role::ReleaseFellShort,
    }
}

/// A reservation cannot be freed while a mapping is left in it, so that mapping is the one cause.
/// Gives one such mapping for the id of each reservation that the program tried to free.
pub fn blocked_reservations(recording: &Recording) -> FxHashMap<HandleId, &HandleRecord> {
    let owed = |kind| {
        let is_kind = move |handle: &HandleRecord| {
            recording.sites.get(handle.site).and_then(|site| site.kind()) == Some(kind)
        };
        recording.handles.records().filter(move |handle| is_kind(handle) && handle.is_owed())
    };
    let ranges: BTreeMap<_, _> = owed(Kind::VmmRange).map(|range| (range.handle, range)).collect();
    let blocked = owed(Kind::VmmMapping).filter_map(|mapping| {
        let (_, range) = ranges.range(..=mapping.handle).next_back()?;
        matches!(range.cause(), Some((Cause::FailedRelease, _))).then_some((range.id, mapping))
    });
    blocked.collect()
}

/// Where the program did try to release the handles, to ask for that would mislead.
pub fn advice(finding: &Finding, on_runtime: &str) -> Option<String> {
    let call = |role| finding.related.iter().find(|related| related.role == role)?.call.as_deref();
    let noun = noun(finding.kind);
    if let Some(call) = call(Role::ReleaseFellShort) {
        return Some(format!(
            "Call {call} once for each {noun}, with its own size. {on_runtime}, one call over several reports \
             success and leaves their memory allocated."
        ));
    }
    let call = call(Role::ReleaseFailed).filter(|_| finding.children.is_empty())?;
    Some(format!(
        "{call} returned an error, so the {noun} stayed. Check its status, and mend what it complains of."
    ))
}
