//! Releases and uses, in two steps around the runtime's call.
//!
//! A handle is claimed before the call, since another thread may get its address before the call
//! returns. A misuse is recorded before the call, since the runtime may not survive it.

use hipleak_recording::Tracked;
use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleRecord, Misuse, MisuseRecord, Place};
use strum::IntoEnumIterator;

use crate::books::{Books, is_counted};
use crate::index::{Entry, Live, space};
use crate::{Handle, Release, Tracker};

/// What is left to do once the runtime has answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct Pending {
    claim: Option<Claim>,
    /// The slot of a misuse, and what its call's success would mean.
    suspicion: Option<(u32, IfAccepted)>,
}

#[derive(Clone, Copy, Debug)]
enum Claim {
    Whole {
        handle: Handle,
        live: Live,
        place: Place,
    },
    /// Some of a counted handle's references, which are already taken off.
    References {
        handle: Handle,
        count: u32,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum IfAccepted {
    StillMisuse,
    /// The runtime allows it.
    Allowed,
    /// The handle came from a call that we did not see.
    Unseen,
    /// Still a misuse, unless a call that we do not know has made a handle at the same address.
    Doubtful,
}

/// The runtime accepted a handle whose creation we did not see.
#[derive(Debug, PartialEq, Eq)]
pub struct Surprise;

impl Pending {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.claim.is_none() && self.suspicion.is_none()
    }
}

/// Whether every runtime lets a call that is meant for one kind release the other.
fn is_usual(meant: Kind, given: Kind) -> bool {
    let is_plain = |kind| matches!(kind, Kind::Device | Kind::Pinned | Kind::Managed);
    meant == given
        || is_plain(meant) && is_plain(given)
        || matches!((meant, given), (Kind::Device, Kind::External) | (Kind::Array, Kind::View))
}

impl Tracker {
    #[inline]
    pub fn begin_release(&self, release: &Release) -> Tracked<Pending> {
        let Release { handle, place, .. } = *release;
        let is_simple =
            |live: Live| is_usual(handle.kind, live.kind) && !is_counted(live.kind) && !release.needs_parent;
        let found = self.index.update(handle, |entry| match entry {
            Entry::Live(live) if is_simple(live) => Some(Entry::Released { site: live.site, place }),
            _ => None,
        });
        match found {
            Some(Entry::Live(live)) if is_simple(live) => {
                Ok(Pending { claim: Some(Claim::Whole { handle, live, place }), suspicion: None })
            }
            _ => self.change(0, |books| self.begin_unusual_release(books, release)),
        }
    }

    #[cold]
    fn begin_unusual_release(&self, books: &mut Books, release: &Release) -> Tracked<Pending> {
        if let Some((value, live)) = books.find(release.handle)
            && let Some(pending) = self.claim(books, release, Handle { value, ..release.handle }, live)?
        {
            return Ok(pending);
        }
        if !release.strict {
            return Ok(Pending::default());
        }
        let none = Place::default();
        let (misuse, site, released, if_accepted) = match self.index.get(release.handle) {
            Some(Entry::Borrowed) => return Ok(Pending::default()),
            Some(Entry::Released { site, place }) => {
                (Misuse::SecondRelease, Some(site), place, IfAccepted::Doubtful)
            }
            Some(Entry::Reset(live)) => {
                // The program did not forget it, so the one finding is this misuse and not a leak.
                let reset = books.handles[live.slot].released;
                self.index.set(release.handle, Entry::Released { site: live.site, place: reset });
                books.give_back(live.slot, reset);
                (Misuse::SecondRelease, Some(live.site), reset, IfAccepted::Doubtful)
            }
            _ => match self.live_as_another_kind(release.handle) {
                Some(live) => (Misuse::WrongCall, Some(live.site), none, IfAccepted::Unseen),
                None => (Misuse::NeverCreated, None, none, IfAccepted::Unseen),
            },
        };
        let slot = books.add_misuse(misuse, release, site, released)?;
        Ok(Pending { claim: None, suspicion: Some((slot, if_accepted)) })
    }

    /// None where another thread was first.
    fn claim(
        &self,
        books: &mut Books,
        release: &Release,
        handle: Handle,
        live: Live,
    ) -> Tracked<Option<Pending>> {
        let (place, count, record) = (release.place, release.references, books.handles[live.slot]);
        let claim = if is_counted(live.kind) && record.references != count {
            // The runtime ignores a count that is too large.
            let left = record.references.checked_sub(count);
            books.handles[live.slot].references = left.unwrap_or(record.references);
            left.map(|_| Claim::References { handle, count })
        } else if self.index.take(handle, live.slot, |live| Entry::Released { site: live.site, place }) {
            Some(Claim::Whole { handle, live, place })
        } else {
            return Ok(None);
        };
        let parent = record.parent.slot().map(|parent| books.handles[parent]);
        let is_exposed = release.needs_parent && !record.has(HandleRecord::PINS_PARENT);
        let wrong = match parent.filter(|parent| is_exposed && parent.has(HandleRecord::RELEASED)) {
            Some(parent) => Some((Misuse::WrongOrder, parent.released, IfAccepted::StillMisuse)),
            None if !is_usual(handle.kind, live.kind) => {
                Some((Misuse::WrongCall, Place::default(), IfAccepted::Allowed))
            }
            None => None,
        };
        let suspicion = match wrong.filter(|_| release.strict) {
            Some((misuse, released, if_accepted)) => {
                Some((books.add_misuse(misuse, release, Some(live.site), released)?, if_accepted))
            }
            None => None,
        };
        Ok(Some(Pending { claim, suspicion }))
    }

    fn live_as_another_kind(&self, handle: Handle) -> Option<Live> {
        let mut others = Kind::iter().filter(|&kind| space(kind) == kind && kind != space(handle.kind));
        others.find_map(|kind| self.index.live(Handle { kind, ..handle }))
    }

    /// Whether passing the handle to a call would be a use after its release.
    #[inline]
    pub fn is_released(&self, handle: Handle) -> bool {
        matches!(self.index.get_for_use(handle), Some(Entry::Released { .. } | Entry::Reset(_)))
    }

    /// Whether it is plain, without taking a lock, that the handle is live.
    #[inline]
    pub fn is_surely_live(&self, handle: Handle) -> bool {
        self.index.is_busy_stream(handle)
    }

    pub fn begin_use(&self, handle: Handle, place: Place, runtime: u8) -> Tracked<Pending> {
        self.change(0, |books| {
            let (site, released) = match self.index.get(handle) {
                Some(Entry::Released { site, place }) => (site, place),
                Some(Entry::Reset(live)) => (live.site, books.handles[live.slot].released),
                _ => return Ok(Pending::default()),
            };
            let offence = Release { handle, place, runtime, ..Release::default() };
            let slot = books.add_misuse(Misuse::UseAfterRelease, &offence, Some(site), released)?;
            Ok(Pending { claim: None, suspicion: Some((slot, IfAccepted::Doubtful)) })
        })
    }

    /// The runtime has accepted the call. `sees_all` says that it has no call that we do not know.
    #[inline]
    pub fn accepted(&self, pending: Pending, sees_all: bool, now_ns: u64) -> Tracked<Option<Surprise>> {
        self.change(now_ns, |books| {
            if let Some(Claim::Whole { live, place, .. }) = pending.claim {
                books.give_back(live.slot, place);
            }
            let Some((slot, if_accepted)) = pending.suspicion else { return Ok(None) };
            if if_accepted == IfAccepted::StillMisuse || if_accepted == IfAccepted::Doubtful && sees_all {
                return Ok(None);
            }
            books.misuses.retract(slot);
            Ok((if_accepted != IfAccepted::Allowed).then_some(Surprise))
        })
    }

    /// The runtime has refused the call, which so ended nothing.
    pub fn refused(&self, pending: Pending) -> Tracked {
        self.change(0, |books| {
            match pending.claim {
                Some(Claim::Whole { handle, live, place }) => match self.index.get(handle) {
                    // The address is in use again, so the runtime did end the handle.
                    Some(Entry::Live(_) | Entry::Reset(_)) => books.give_back(live.slot, place),
                    _ => drop(self.index.set(handle, Entry::Live(live))),
                },
                Some(Claim::References { handle, count }) => {
                    if let Some(live) = self.index.live(handle) {
                        let references = &mut books.handles[live.slot].references;
                        *references = references.saturating_add(count);
                    }
                }
                None => {}
            }
            Ok(())
        })
    }

    /// Ends a handle, if it is live, that the runtime has already ended.
    pub fn end(&self, handle: Handle, place: Place, now_ns: u64) -> Tracked {
        let pending = self.begin_release(&Release { handle, references: 1, place, ..Release::default() })?;
        self.accepted(pending, true, now_ns).map(drop)
    }
}

impl Books {
    fn add_misuse(
        &mut self,
        misuse: Misuse,
        offence: &Release,
        site: Option<u32>,
        released: Place,
    ) -> Tracked<u32> {
        self.misuses.add(MisuseRecord {
            count: 1,
            handle: offence.handle.value,
            place: offence.place,
            created: site.into(),
            released,
            misuse: misuse as u8,
            kind: site.map_or(offence.handle.kind, |site| self.counters.kind(site)) as u8,
            runtime: offence.runtime,
            unused: 0,
        })
    }
}
