//! What makes a site, and which shards have a record of it.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use dashmap::DashMap;
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::MAX_SITES;
use hipleak_recording::{Layer, Place, ScopeId, SiteRecord, SiteSlot};
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::shards::ShardId;
use crate::{Creation, Device, Issuer};

const PAGES: usize = SiteSlot::new(MAX_SITES).page() + 1;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct SiteKey {
    pub place: Place,
    pub scope: ScopeId,
    pub issuer: Issuer,
    pub device: Device,
    pub kind: Kind,
    /// The allocator whose segments these handles are, if they are.
    pub carver: Option<Layer>,
}

impl SiteKey {
    #[inline]
    pub fn of(creation: &Creation, device: Device) -> SiteKey {
        let Creation { place, scope, handle, .. } = *creation;
        SiteKey { place, scope, issuer: handle.issuer, device, kind: handle.kind, carver: None }
    }

    pub fn record(self, slot: SiteSlot, first: SiteSlot) -> SiteRecord {
        SiteRecord {
            number: u64::from(slot.number()) + 1,
            place: self.place,
            kind: self.kind as u8,
            runtime: self.issuer.runtime,
            layer: self.carver.unwrap_or(self.issuer.layer),
            vendor: self.device.vendor as u8,
            device: self.device.ordinal,
            scope: self.scope,
            first: (first != slot).then_some(first).into(),
            ..SiteRecord::default()
        }
    }
}

pub struct SiteDirectory {
    first_slots: DashMap<SiteKey, SiteSlot, FxBuildHasher>,
    /// By the page of the table of sites.
    shards: Box<[AtomicU8]>,
    issuers: Mutex<BTreeSet<Issuer>>,
}

impl SiteDirectory {
    pub fn new() -> SiteDirectory {
        SiteDirectory {
            first_slots: DashMap::with_hasher_and_shard_amount(FxBuildHasher, 64),
            shards: (0..PAGES).map(|_| AtomicU8::new(0)).collect(),
            issuers: Mutex::default(),
        }
    }

    /// A shard has a new record. Returns the first that any shard had of the site.
    pub fn register(&self, key: SiteKey, slot: SiteSlot, shard: ShardId) -> SiteSlot {
        if self.shard_of(slot) != shard {
            self.shards[slot.page()].store(shard.0, Relaxed);
        }
        let known = self.first_slots.get(&key).map(|first| *first);
        known.unwrap_or_else(|| {
            self.issuers.lock().insert(key.issuer);
            *self.first_slots.entry(key).or_insert(slot)
        })
    }

    /// Those that have made a handle.
    pub fn issuers(&self) -> BTreeSet<Issuer> {
        self.issuers.lock().clone()
    }

    /// A slot is learnt through a lock that its shard held after `register`.
    #[inline]
    pub fn shard_of(&self, slot: SiteSlot) -> ShardId {
        ShardId(self.shards[slot.page()].load(Relaxed))
    }
}
