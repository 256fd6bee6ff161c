//! Where the driver's rules of ownership need more than a plain verb. `docs/nvidia.md` explains them.

use std::ffi::CStr;

use hipleak_recording::Tracked;
use hipleak_recording::kind::Kind;
use hipleak_tracker::{Hold, KindRules, Repeat};

use super::contexts::Driver;
use crate::intercept::effects::{Before, Effect, OnSuccess, acquires, borrows, named, releases};
use crate::intercept::{Call, Runtime, Since};

/// An export that came with each version, newest first.
pub const FIRST_EXPORTS: &[(&CStr, Since)] = &[
    (c"cuMemGetDefaultMemPool", Since(13, 0)),
    (c"cuGetProcAddress_v2", Since(12, 0)),
    (c"cuGetProcAddress", Since(11, 3)),
    (c"cuMemAddressReserve", Since(10, 2)),
];

pub fn of_kind(kind: Kind) -> KindRules {
    let is_counted = matches!(kind, Kind::Ipc | Kind::Context | Kind::UserObject | Kind::VmmHandle);
    KindRules {
        repeat: if is_counted { Repeat::Counts } else { Repeat::Replaces },
        also_releases: if kind == Kind::Device { &[Kind::Managed, Kind::External] } else { &[] },
        ..KindRules::default()
    }
}

/// A level is the same view each time, and ends with its array. Nobody owes its release.
pub fn lends_view(view: u64, mipmap: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        let mipmap = named(Kind::Mipmap, mipmap);
        if call.session.options.views && call.session.tracker.live_kind(call.runtime.handle(mipmap)).is_some()
        {
            acquires(Kind::View, view).holds(mipmap, Hold::EndsWithParent).unless_live().apply(call)
        } else {
            borrows(Kind::View, view).apply(call)
        }
    })
}

/// Freeing a view succeeds, and leaves it as it was.
pub fn releases_unless_view(kind: Kind, array: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        let live = call.session.tracker.live_kind(call.runtime.handle(named(kind, array)));
        releases(kind, array).only_if(live != Some(Kind::View)).apply(call)
    })
}

pub fn borrows_each(kind: Kind, values: Vec<u64>) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        values.into_iter().try_for_each(|value| borrows(kind, value).apply(call))
    })
}

/// The graph may be a conditional node's, which the end of the capture returns but does not give away.
pub fn captures_into(graph: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| -> Tracked {
        call.runtime.inquiries::<Driver>().capture_targets.lock().insert(graph);
        Ok(())
    })
}

/// True once after each [`captures_into`].
pub fn was_capture_target(driver: &Runtime, graph: u64) -> bool {
    driver.inquiries::<Driver>().capture_targets.lock().remove(&graph)
}
