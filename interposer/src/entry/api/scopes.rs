//! The labels of scopes. Each makes sites of its own, so their number is bounded.

use hipleak_recording::journal::Journal;
use hipleak_recording::{Note, ScopeId, Tracked};
use rustc_hash::FxHashMap;

pub const LABEL_BYTES: usize = 256;
const MAX_LABELS: u32 = 4096;
/// That of [`OTHERS`], where there are too many labels.
pub const LAST_ID: ScopeId = ScopeId(MAX_LABELS + 1);
const OTHERS: &str = "(one of too many scopes)";

#[derive(Default)]
pub struct Scopes {
    ids: FxHashMap<String, ScopeId>,
    unwritten: Vec<Note>,
}

impl Scopes {
    pub fn id(&mut self, label: String) -> ScopeId {
        let next = ScopeId(self.ids.len() as u32 + 1);
        let label = if next >= LAST_ID && !self.ids.contains_key(&label) { OTHERS.to_owned() } else { label };
        *self.ids.entry(label).or_insert_with_key(|label| {
            self.unwritten.push(Note::Scope { id: next, label: label.clone() });
            next
        })
    }

    pub fn write(&mut self, journal: &Journal) -> Tracked {
        self.unwritten.drain(..).try_for_each(|note| journal.note(&note))
    }
}
