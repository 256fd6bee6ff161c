//! Gives each call's name an id in the recording, whichever table it is from, or none.

use hipleak_recording::journal::Journal;
use hipleak_recording::layout::MAX_CALLS;
use hipleak_recording::{CallId, Note, Tracked};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

#[derive(Default)]
pub struct Calls(Mutex<FxHashMap<String, CallId>>);

impl Calls {
    /// Once the ids have run out, further calls are unknown ones.
    pub fn id(&self, journal: &Journal, name: &str) -> Tracked<CallId> {
        let mut ids = self.0.lock();
        if let Some(&id) = ids.get(name) {
            return Ok(id);
        }
        if ids.len() == usize::from(MAX_CALLS) {
            return Ok(CallId::default());
        }
        let id = CallId(ids.len() as u16 + 1);
        journal.note(&Note::Call { id, name: name.to_owned() })?;
        ids.insert(name.to_owned(), id);
        Ok(id)
    }
}
