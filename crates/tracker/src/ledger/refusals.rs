//! Requests that the driver refuses.
//!
//! The runtime may abort at once, so a refusal is recorded as it happens. It is taken back if the
//! runtime then gets its memory after all, or if its call tells of the failure itself.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Place, Tracked};

use super::{DriverEvent, Requester};
use crate::{Caller, Creation, Device, Handle, Tracker};

/// The first of a thread's latest refusals. The runtime tries again, and with less.
#[derive(Clone, Copy)]
pub struct Refusal {
    place: Place,
    bytes: u64,
    in_call: bool,
}

impl Tracker {
    #[cold]
    pub(super) fn follow_refusals(&self, caller: &Caller, event: &DriverEvent, now_ns: u64) -> Tracked {
        let earlier = caller.refusal.get();
        match *event {
            DriverEvent::BlockRefused { gpu, bytes, ref requester } => {
                let refusal = Refusal { place: requester.place(), bytes, in_call: requester.is_in_call() };
                if earlier.is_some_and(|earlier| earlier.place == refusal.place) {
                    return Ok(());
                }
                let ordinal = self.common.ledger.change(caller, |ledger| {
                    ledger.gpus.slot(gpu).map(|slot| ledger.gpus.records[slot].device as i16)
                })?;
                let kind = if matches!(requester, Requester::Scratch { .. }) {
                    Kind::Scratch
                } else {
                    Kind::Runtime
                };
                let request = Creation {
                    handle: Handle { kind, ..Handle::default() },
                    bytes,
                    place: refusal.place,
                    device: Device { ordinal, ..Device::default() },
                    now_ns,
                    ..Creation::default()
                };
                caller.refusal.set(Some(refusal));
                self.common.failures.lock().remember(caller.key(), &request);
                self.add_failure(&request)?;
            }
            DriverEvent::BlockAllocated { bytes, .. }
                if earlier.is_some_and(|earlier| bytes >= earlier.bytes) =>
            {
                caller.refusal.set(None);
                self.common.failures.lock().take_back(caller.key());
            }
            DriverEvent::CallEnded | DriverEvent::Scratch(_) => caller.refusal.set(None),
            _ => {}
        }
        Ok(())
    }

    /// The thread's call has made a handle, or failed to.
    #[inline]
    pub(crate) fn settle_refusal(&self, caller: &Caller) {
        if caller.refusal.get().is_some() && caller.refusal.take().is_some_and(|refusal| refusal.in_call) {
            self.common.failures.lock().take_back(caller.key());
        }
    }
}
