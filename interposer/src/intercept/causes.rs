//! The verbs for calls that end no handle, and may be why its memory stays.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Cause, Tracked};

use super::call::Call;
use super::effects::{Before, Effect, OnSuccess, mappings_from, named};

/// Returns whether the handle is live.
fn note(call: &mut Call, kind: Kind, value: u64, cause: Cause) -> Tracked<bool> {
    let (place, handle) = (call.origin()?.place, call.runtime.handle(named(kind, value)));
    Ok(call.session.tracker.note_cause(&call.thread.caller, handle, cause, place))
}

/// The value is of the first of these kinds that has it.
pub fn exports(kinds: &'static [Kind], value: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        for &kind in kinds {
            if note(call, kind, value, Cause::Export)? {
                break;
            }
        }
        Ok(())
    })
}

/// For a runtime that ends only the first of the mappings within `bytes`.
pub fn unmaps_too_few(start: u64, bytes: u64) -> impl Effect {
    Before(move |call: &mut Call| match &mappings_from(call, start, bytes)[..] {
        [_] => Ok(()),
        all => all
            .iter()
            .try_for_each(|&start| note(call, Kind::VmmMapping, start, Cause::PartialRelease).map(drop)),
    })
}
