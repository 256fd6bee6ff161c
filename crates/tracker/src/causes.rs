//! Calls on a live handle that may later explain why its memory stayed.

use hipleak_recording::{Cause, Place};

use crate::{Caller, Handle, Tracker};

impl Tracker {
    /// Returns whether the handle, or a block that it points into, is live.
    #[cold]
    pub fn note_cause(&self, caller: &Caller, handle: Handle, cause: Cause, place: Place) -> bool {
        let mut all = self.shards.change_all();
        let Some((_, live)) = all.find(handle) else { return false };
        let record = &mut all[self.common.shard_of(live)].handles[live.slot];
        record.set_cause(cause, place);
        // A mapping's memory is its parent's.
        let slots = [Some(live.slot), record.parent.get()];
        self.common.ledger.change(caller, |ledger| {
            slots.into_iter().flatten().for_each(|slot| ledger.set_cause(slot, cause, place))
        });
        true
    }
}
