//! Releases and uses, in two steps around the runtime's call.
//!
//! A handle is claimed before the call, since another thread may get its address before the call
//! returns. A misuse is recorded before the call, since the runtime may not survive it.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Cause, HandleRecord, Misuse, MisuseRecord, Place, SiteSlot, Slot, Tracked};

use crate::index::{Entry, Live};
use crate::shard::HandleSlot;
use crate::shards::AllShards;
use crate::{Caller, Handle, Release, Tracker};

/// What is left to do once the runtime has answered.
#[derive(Clone, Copy, Debug, Default)]
pub struct PendingRelease {
    claim: Option<Claim>,
    suspicion: Option<RecordedMisuse>,
}

/// The [`PendingRelease`] of the usual release, which is small enough to stay in registers.
#[derive(Clone, Copy, Debug)]
pub struct Claimed {
    handle: Handle,
    slot: HandleSlot,
    site: SiteSlot,
    place: Place,
}

impl From<Claimed> for PendingRelease {
    fn from(Claimed { handle, slot, site, place }: Claimed) -> PendingRelease {
        let live = Live { slot, site, kind: handle.kind, is_counted: false };
        PendingRelease { claim: Some(Claim::Whole { handle, live, place }), suspicion: None }
    }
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

/// A misuse that is recorded, and what its call's success would mean.
type RecordedMisuse = (Slot<MisuseRecord>, IfAccepted);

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
pub struct UnseenCreation;

impl PendingRelease {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.claim.is_none() && self.suspicion.is_none()
    }
}

impl Release {
    #[inline]
    fn is_meant_for(&self, kind: Kind) -> bool {
        kind == self.handle.kind || self.rules.also_releases.contains(&kind)
    }
}

impl Tracker {
    /// A shorter way for a handle that is live, and of which the ledger need not hear before the call.
    #[inline(always)]
    pub fn claim_usual(&self, handle: Handle, place: Place) -> Option<Claimed> {
        self.common.index.claim(handle, place).map(|(slot, site)| Claimed { handle, slot, site, place })
    }

    /// The runtime has accepted the call.
    #[inline(always)]
    pub fn end_claimed(
        &self,
        caller: &Caller,
        &Claimed { slot, site, place, .. }: &Claimed,
        now_ns: u64,
    ) -> Tracked {
        self.advance(now_ns)?;
        self.common.work.count_release(&caller.worker, now_ns);
        self.shards[self.common.sites.shard_of(site)].change().give_back(caller, slot, place);
        Ok(())
    }

    #[inline]
    pub fn begin_release(&self, caller: &Caller, release: &Release) -> Tracked<PendingRelease> {
        let Release { handle, place, .. } = *release;
        let is_simple =
            |live: Live| release.is_meant_for(live.kind) && !live.is_counted && !release.needs_parent;
        let found = self.common.index.update(handle, |entry| match entry {
            Entry::Live(live) if is_simple(live) => Some(live.released_at(place)),
            _ => None,
        });
        match found {
            Some(Entry::Live(live)) if is_simple(live) => {
                if release.rules.keeps_vram && release.rules.in_ledger {
                    self.common.ledger.change(caller, |ledger| ledger.owners.begin_release(live.slot, place));
                }
                Ok(PendingRelease { claim: Some(Claim::Whole { handle, live, place }), suspicion: None })
            }
            Some(Entry::Live(_)) => self.begin_unusual_release(caller, release),
            _ if release.strict || release.rules.interior => self.begin_unusual_release(caller, release),
            _ => Ok(PendingRelease::default()),
        }
    }

    #[cold]
    fn begin_unusual_release(&self, caller: &Caller, release: &Release) -> Tracked<PendingRelease> {
        let (all, index, handle) = (&mut self.shards.change_all(), &self.common.index, release.handle);
        let found = if release.rules.interior {
            all.find(handle)
        } else {
            index.live(handle).map(|live| (handle, live))
        };
        if let Some((handle, live)) = found
            && let Some(pending) = self.claim(all, release, handle, live)?
        {
            return Ok(pending);
        }
        if !release.strict {
            return Ok(PendingRelease::default());
        }
        let none = Place::default();
        let (misuse, site, released, if_accepted) = match index.get(handle) {
            Some(Entry::Borrowed) => return Ok(PendingRelease::default()),
            Some(Entry::Released { site, place }) => {
                (Misuse::SecondRelease, Some(site), place, IfAccepted::Doubtful)
            }
            Some(Entry::Reset(live)) => {
                // The program did not forget it, so the one finding is this misuse and not a leak.
                let shard = &mut all[self.common.shard_of(live)];
                let reset = shard.handles[live.slot].released;
                index.set(handle, live.released_at(reset));
                shard.give_back(caller, live.slot, reset);
                (Misuse::SecondRelease, Some(live.site), reset, IfAccepted::Doubtful)
            }
            _ => match index.live_as_another_kind(handle) {
                Some(live) => (Misuse::WrongCall, Some(live.site), none, IfAccepted::Unseen),
                None => (Misuse::NeverCreated, None, none, IfAccepted::Unseen),
            },
        };
        let slot = self.add_misuse(all, misuse, release, site, released)?;
        Ok(PendingRelease { claim: None, suspicion: Some((slot, if_accepted)) })
    }

    /// None where another thread was first.
    fn claim(
        &self,
        all: &mut AllShards,
        release: &Release,
        handle: Handle,
        live: Live,
    ) -> Tracked<Option<PendingRelease>> {
        let handles = &mut all[self.common.shard_of(live)].handles;
        let (place, count, record) = (release.place, release.references, handles[live.slot]);
        let claim = if live.is_counted && record.references != count {
            // The runtime ignores a count that is too large.
            let left = record.references.checked_sub(count);
            handles[live.slot].references = left.unwrap_or(record.references);
            left.map(|_| Claim::References { handle, count })
        } else if self.common.index.take(handle, live.slot, |live| live.released_at(place)) {
            Some(Claim::Whole { handle, live, place })
        } else {
            return Ok(None);
        };
        let parent = record.parent.get().map(|parent| handles[parent]);
        let is_exposed = release.needs_parent && !record.has(HandleRecord::PINS_PARENT);
        let wrong = match parent.filter(|parent| is_exposed && parent.has(HandleRecord::RELEASED)) {
            Some(parent) => Some((Misuse::WrongOrder, parent.released, IfAccepted::StillMisuse)),
            None if !release.is_meant_for(live.kind) => {
                Some((Misuse::WrongCall, Place::default(), IfAccepted::Allowed))
            }
            None => None,
        };
        let suspicion = match wrong.filter(|_| release.strict) {
            Some((misuse, released, if_accepted)) => {
                Some((self.add_misuse(all, misuse, release, Some(live.site), released)?, if_accepted))
            }
            None => None,
        };
        Ok(Some(PendingRelease { claim, suspicion }))
    }

    /// Whether passing the handle to a call would be a use after its release.
    #[inline]
    pub fn is_released(&self, handle: Handle) -> bool {
        matches!(self.common.index.get_for_use(handle), Some(Entry::Released { .. } | Entry::Reset(_)))
    }

    /// Whether it is plain, without taking a lock, that the handle is live.
    #[inline]
    pub fn is_surely_live(&self, handle: Handle) -> bool {
        self.common.index.is_busy_stream(handle)
    }

    pub fn begin_use(&self, handle: Handle, place: Place) -> Tracked<PendingRelease> {
        let all = self.shards.change_all();
        let (site, released) = match self.common.index.get(handle) {
            Some(Entry::Released { site, place }) => (site, place),
            Some(Entry::Reset(live)) => {
                (live.site, all[self.common.shard_of(live)].handles[live.slot].released)
            }
            _ => return Ok(PendingRelease::default()),
        };
        let offence = Release { handle, place, ..Release::default() };
        let slot = self.add_misuse(&all, Misuse::UseAfterRelease, &offence, Some(site), released)?;
        Ok(PendingRelease { claim: None, suspicion: Some((slot, IfAccepted::Doubtful)) })
    }

    /// The runtime has accepted the call. `sees_all` says that it has no call that we do not know.
    #[inline]
    pub fn accepted(
        &self,
        caller: &Caller,
        pending: PendingRelease,
        sees_all: bool,
        now_ns: u64,
    ) -> Tracked<Option<UnseenCreation>> {
        self.advance(now_ns)?;
        if let Some(Claim::Whole { live, place, .. }) = pending.claim {
            self.common.work.count_release(&caller.worker, now_ns);
            self.shard_of(live).change().give_back(caller, live.slot, place);
        }
        Ok(pending.suspicion.and_then(|suspicion| self.reconsider(caller, suspicion, sees_all)))
    }

    #[cold]
    fn reconsider(
        &self,
        caller: &Caller,
        (slot, if_accepted): RecordedMisuse,
        sees_all: bool,
    ) -> Option<UnseenCreation> {
        if if_accepted == IfAccepted::StillMisuse || if_accepted == IfAccepted::Doubtful && sees_all {
            return None;
        }
        let _change = self.shards[caller.shard.get()].change();
        self.common.misuses.lock().retract(slot);
        (if_accepted != IfAccepted::Allowed).then_some(UnseenCreation)
    }

    /// The runtime has refused the call, which so ended nothing.
    pub fn refused(&self, caller: &Caller, pending: PendingRelease) {
        let index = &self.common.index;
        match pending.claim {
            Some(Claim::Whole { handle, live, place }) => {
                let mut shard = self.shard_of(live).change();
                let is_in_use = |entry| matches!(entry, Entry::Live(_) | Entry::Reset(_));
                // Where the address is in use again, the runtime did end the handle.
                if index.set_unless(handle, Entry::Live(live), is_in_use) {
                    shard.handles[live.slot].set_cause(Cause::FailedRelease, place);
                } else {
                    shard.give_back(caller, live.slot, place);
                }
            }
            Some(Claim::References { handle, count }) => {
                let mut all = self.shards.change_all();
                if let Some(live) = index.live(handle) {
                    let references = &mut all[self.common.shard_of(live)].handles[live.slot].references;
                    *references = references.saturating_add(count);
                }
            }
            None => {}
        }
    }

    /// The same, by a runtime that has shut down. It refuses everything, so that shows no misuse.
    #[cold]
    pub fn refused_as_late(&self, caller: &Caller, pending: PendingRelease, place: Place) {
        self.refused(caller, pending);
        if let Some((slot, _)) = pending.suspicion {
            self.reconsider(caller, (slot, IfAccepted::Allowed), true);
        }
        if let Some(Claim::Whole { handle, .. }) = pending.claim {
            self.note_late_release(handle, place);
        }
    }

    /// The program has tried to release the handle, which stays live, after the runtime's end.
    pub fn note_late_release(&self, handle: Handle, place: Place) {
        let mut all = self.shards.change_all();
        if let Some(live) = self.common.index.live(handle) {
            let record = &mut all[self.common.shard_of(live)].handles[live.slot];
            record.released = place;
            record.flags |= HandleRecord::RELEASED_LATE;
        }
    }

    /// Ends a handle, if it is live, that the runtime has already ended.
    #[inline]
    pub fn end(&self, caller: &Caller, handle: Handle, place: Place, now_ns: u64) -> Tracked {
        if let Some(claimed) = self.claim_usual(handle, place) {
            return self.end_claimed(caller, &claimed, now_ns);
        }
        let pending =
            self.begin_release(caller, &Release { handle, references: 1, place, ..Release::default() })?;
        self.accepted(caller, pending, true, now_ns).map(drop)
    }

    pub(crate) fn add_misuse(
        &self,
        all: &AllShards,
        misuse: Misuse,
        offence: &Release,
        site: Option<SiteSlot>,
        released: Place,
    ) -> Tracked<Slot<MisuseRecord>> {
        let site = site.map(|slot| &all[self.common.sites.shard_of(slot)].counters.sites[slot]);
        self.common.misuses.lock().add(MisuseRecord {
            count: 1,
            handle: offence.handle.value,
            place: offence.place,
            created: site.map(|site| site.first_slot()).into(),
            released,
            misuse: misuse as u8,
            kind: site.map_or(offence.handle.kind as u8, |site| site.kind),
            runtime: offence.handle.issuer.runtime,
            ..MisuseRecord::default()
        })
    }
}
