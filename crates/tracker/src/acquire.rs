//! Finds the shard for a new handle. A child goes into its parent's, so that ownership never spans
//! two.

use hipleak_recording::kind::Kind;
use hipleak_recording::{HandleId, Misuse, Place, PoolRecord, Slot, Tracked};

use crate::index::Live;
use crate::shard::{Placement, Shard};
use crate::sites::SiteKey;
use crate::{Caller, Creation, Device, Handle, Hold, Provenance, Release, Repeat, Tracker};

/// A creation's device, parent and pool, as far as they are known without a shard.
struct Lineage {
    device: Device,
    parent: Option<(Handle, Hold)>,
    pool: Option<Slot<PoolRecord>>,
}

/// With the handle that had the same value, if it is in another shard.
type Added = (HandleId, Option<Live>);

impl Tracker {
    #[inline(never)]
    pub fn acquire(&self, caller: &Caller, creation: &Creation) -> Tracked<HandleId> {
        self.advance(creation.now_ns)?;
        self.common.work.count_creation(&caller.worker, creation.now_ns);
        self.settle_refusal(caller);
        let lineage = match creation.provenance {
            Provenance::Alone if creation.handle.kind != Kind::Pool => {
                Lineage { device: creation.device, parent: None, pool: None }
            }
            _ => self.lineage(creation)?,
        };
        let (id, replaced) = match self.add_to_own_shard(caller, creation, &lineage)? {
            Some(added) => added,
            None => self.add_to_any_shard(caller, creation, lineage)?,
        };
        if let Some(replaced) = replaced {
            self.shard_of(replaced).change().give_back(caller, replaced.slot, creation.place);
        }
        Ok(id)
    }

    fn lineage(&self, creation: &Creation) -> Tracked<Lineage> {
        let (issuer, device) = (creation.handle.issuer, creation.device);
        let child_of = |parent, hold| Ok(Lineage { device, parent: Some((parent, hold)), pool: None });
        let mut pools = self.common.pools.lock();
        let pool = match creation.provenance {
            Provenance::Parent(parent, hold) => return child_of(parent, hold),
            Provenance::Alone => {
                return Ok(Lineage { device, parent: None, pool: Some(pools.add(creation.place, device)?) });
            }
            Provenance::Pool(value) => Some(issuer.handle(Kind::Pool, value)),
            Provenance::CurrentPool => pools.selected(issuer, device),
        };
        if let Some(made) = pool.filter(|&pool| self.common.index.live(pool).is_some()) {
            return child_of(made, Hold::Refers);
        }
        let device = pool.and_then(|pool| pools.device_of_default(pool)).unwrap_or(device);
        Ok(Lineage { device, parent: None, pool: Some(pools.default_of(issuer, device)?) })
    }

    /// None where it has to do with other handles, or may make a new peak.
    #[inline]
    fn add_to_own_shard(
        &self,
        caller: &Caller,
        creation: &Creation,
        lineage: &Lineage,
    ) -> Tracked<Option<Added>> {
        if lineage.parent.is_some() || creation.rules.repeat != Repeat::Replaces {
            return Ok(None);
        }
        let shard = &mut *self.shards.for_creation(caller)?;
        let site = shard.counters.site(SiteKey::of(creation, lineage.device))?;
        if !self.shards.is_single() && !self.shards.find_headroom(shard, site, creation.bytes) {
            return Ok(None);
        }
        self.add(caller, creation, shard, Placement { site, parent: None, pool: lineage.pool }).map(Some)
    }

    #[inline(never)]
    fn add_to_any_shard(&self, caller: &Caller, creation: &Creation, lineage: Lineage) -> Tracked<Added> {
        let (mut all, common) = (self.shards.change_all(), self.common);
        let is_repeated = |live: &Live| live.is_counted && live.kind == creation.handle.kind;
        if creation.rules.repeat == Repeat::Counts
            && let Some(live) = common.index.live(creation.handle).filter(is_repeated)
        {
            let record = &mut all[common.shard_of(live)].handles[live.slot];
            record.references = record.references.saturating_add(creation.references);
            return Ok((record.id, None));
        }
        if creation.rules.repeat == Repeat::IsMisuse
            && let Some(live) = common.index.live(creation.handle)
        {
            let offence = Release { handle: creation.handle, place: creation.place, ..Release::default() };
            self.add_misuse(&all, Misuse::SecondRegistration, &offence, Some(live.site), Place::default())?;
            return Ok((all[common.shard_of(live)].handles[live.slot].id, None));
        }
        let Lineage { mut device, parent, mut pool } = lineage;
        let parent = parent.and_then(|(parent, hold)| Some((all.find(parent)?.1, hold)));
        let home = parent.map_or(caller.shard.get(), |(parent, _)| common.shard_of(parent));
        if let Some((parent, _)) = parent.filter(|&(_, hold)| hold != Hold::LiesIn) {
            device = all[home].counters.key(parent.site).device;
            pool = all[home].handles[parent.slot].pool.get().filter(|_| parent.kind == Kind::Pool);
        }
        let site = all[home].counters.site(SiteKey::of(creation, device))?;
        let placement = Placement { site, parent: parent.map(|(parent, hold)| (parent.slot, hold)), pool };
        all.rising(home, site, creation.bytes, |shard| self.add(caller, creation, shard, placement))
    }

    #[inline(always)]
    fn add(
        &self,
        caller: &Caller,
        creation: &Creation,
        shard: &mut Shard,
        placement: Placement,
    ) -> Tracked<Added> {
        let ids = &self.common.ids;
        let id = if self.shards.is_single() { ids.next() } else { ids.next_of(&mut shard.ids) };
        Ok((id, shard.add(caller, creation, id, placement)?))
    }
}
