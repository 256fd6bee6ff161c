//! What the program asks of the tracker through `hipleak.h`.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Check, HandleId, HandleRecord, ScopeId, Tracked};

use crate::index::{Entry, Live, namespaces};
use crate::seqlock::Seqlock;
use crate::shards::AllShards;
use crate::sites::SiteKey;
use crate::{Handle, Tracker};

impl Tracker {
    /// Every handle made so far has an id up to this, and every later one a higher id. It takes no
    /// lock.
    pub fn mark(&self) -> HandleId {
        self.common.ids.mark()
    }

    /// Whether the program still owes the release of a handle that it made between two marks.
    pub fn owes_any(&self, check: &Check) -> bool {
        let shards = self.shards.lock_each(Seqlock::lock);
        let is_owed = |record: &HandleRecord| check.covers(record.id) && record.is_owed_itself();
        check.since < check.until.min(self.mark())
            && shards.iter().flat_map(|shard| shard.handles.slots()).any(|(_, record)| is_owed(record))
    }

    /// Every misuse so far has a number up to this.
    pub fn last_misuse(&self) -> u64 {
        self.common.misuses.lock().seen
    }

    /// Gives the id of each handle whose release the program still owes.
    pub fn for_each_owed(&self, visit: impl FnMut(HandleId)) {
        let shards = self.shards.lock_each(Seqlock::lock);
        let records = shards.iter().flat_map(|shard| shard.handles.slots()).map(|(_, record)| record);
        let owed = records.filter(|record| record.is_owed_itself());
        owed.map(|record| record.id).for_each(visit);
    }

    /// Ignores each live handle with this value (a reservation and its mapping share one), or
    /// else the block that it points into. Returns whether there was any.
    pub fn ignore(&self, value: u64) -> Tracked<bool> {
        let (mut all, issuers) = (self.shards.change_all(), self.common.sites.issuers());
        let handles = issuers.iter().flat_map(|issuer| namespaces().map(|kind| issuer.handle(kind, value)));
        let mut found: Vec<_> =
            handles.filter_map(|handle| Some((handle, self.common.index.live(handle)?))).collect();
        // An allocator's block is meant, and not the segment that it lies in.
        if let Some(block) = found.iter().copied().find(|(_, live)| live.kind == Kind::Block) {
            found = vec![block];
        } else if found.is_empty() && self.common.segments.has(value) {
            found.extend(all.find_block_around(value));
        }
        if found.is_empty() {
            found.extend(issuers.iter().filter_map(|issuer| all.find(issuer.handle(Kind::Device, value))));
        }
        for &(handle, live) in &found {
            self.move_to_ignored_site(&mut all, Handle { kind: live.kind, ..handle }, live)?;
        }
        Ok(!found.is_empty())
    }

    /// The handle still counts towards its device, but no longer makes its site grow.
    fn move_to_ignored_site(&self, all: &mut AllShards, handle: Handle, live: Live) -> Tracked {
        let home = self.common.shard_of(live);
        let first = all[home].counters.sites[live.site].first.get().unwrap_or(live.site);
        let history = all[self.common.sites.shard_of(first)].counters.sites[first].history.get();
        let shard = &mut all[home];
        let record = shard.handles[live.slot];
        if record.has(HandleRecord::IGNORED) {
            return Ok(());
        }
        let site =
            shard.counters.site(SiteKey { scope: ScopeId::IGNORED, ..shard.counters.key(live.site) })?;
        // It fails where another thread is releasing the handle.
        if self.common.index.take(handle, live.slot, |live| Entry::Live(Live { site, ..live })) {
            shard.handles[live.slot].flags |= HandleRecord::IGNORED;
            shard.handles[live.slot].site = site;
            self.clock.history.lock().forget(
                &mut shard.counters.state_mut(live.site).window,
                history,
                &record,
            );
            shard.counters.transfer(live.site, site, &record);
        }
        Ok(())
    }
}
