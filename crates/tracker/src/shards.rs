//! The shards, and which of them a thread uses.
//!
//! Every thread starts in the first, and moves on only when it keeps waiting for another thread
//! that creates handles there. So most programs have one shard, and busy threads get one each.

use std::ops::{Index, IndexMut};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use hipleak_recording::Tracked;
use hipleak_recording::layout::Tag;

use crate::seqlock::{Change, Seqlock};
use crate::shard::Shard;
use crate::{Caller, Common};

const MAX_SHARDS: usize = 64;
/// A wait adds this to a thread's crowding, and a creation without one takes off 1.
const WAIT: u8 = 32;
/// A thread moves on at this crowding, which a holder that is preempted now and then never causes.
const CROWDED: u8 = 4 * WAIT;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ShardId(pub u8);

impl ShardId {
    pub const FIRST: ShardId = ShardId(0);
}

pub struct Shards {
    common: &'static Common,
    shards: Box<[OnceLock<Box<Seqlock<Shard>>>; MAX_SHARDS]>,
    /// How many are in use. It changes only under the first one's lock.
    open: AtomicUsize,
}

/// Every shard, locked: for the rare work that spans them.
pub struct AllShards<'a>(pub Vec<Change<'a, Shard>>);

impl Shards {
    pub fn new(common: &'static Common) -> Tracked<Shards> {
        let shards =
            Shards { common, shards: Box::new([const { OnceLock::new() }; MAX_SHARDS]), open: 0.into() };
        shards.open_next()?;
        Ok(shards)
    }

    fn open_next(&self) -> Tracked {
        let (next, changes) = (self.count(), self.common.journal.counter(Tag::Changes)?);
        let shard = Shard::new(ShardId(next as u8), self.common);
        let _ = self.shards[next].set(Box::new(Seqlock::new(shard, changes)));
        self.open.store(next + 1, Ordering::Release);
        Ok(())
    }

    #[inline]
    fn count(&self) -> usize {
        self.open.load(Ordering::Acquire)
    }

    /// To a thread that holds a shard, true means that it holds them all.
    #[inline]
    pub fn is_single(&self) -> bool {
        self.count() == 1
    }

    /// The shard for the caller's new handle.
    #[inline]
    pub fn for_creation(&self, caller: &Caller) -> Tracked<Change<'_, Shard>> {
        let mut shard = match self[caller.shard.get()].try_change() {
            Some(shard) => shard,
            None => self.wait_or_move_on(caller)?,
        };
        caller.crowding.set(caller.crowding.get().saturating_sub(1));
        shard.last_creator = caller.key();
        Ok(shard)
    }

    #[cold]
    pub fn wait_or_move_on(&self, caller: &Caller) -> Tracked<Change<'_, Shard>> {
        let shard = self[caller.shard.get()].change();
        // Releases by other threads, and work on all shards, would follow it anywhere.
        if shard.last_creator != caller.key() {
            caller.crowding.set(caller.crowding.get() + WAIT);
        }
        // A trace has its events in one order.
        if caller.crowding.get() < CROWDED || shard.trace.is_some() {
            caller.crowding.set(caller.crowding.get().min(CROWDED));
            return Ok(shard);
        }
        drop(shard);
        self.move_on(caller)?;
        Ok(self[caller.shard.get()].change())
    }

    pub fn move_on(&self, caller: &Caller) -> Tracked {
        let next = (usize::from(caller.shard.get().0) + 1) % MAX_SHARDS;
        if next == self.count() {
            let _first = self[ShardId::FIRST].lock();
            if next == self.count() {
                self.open_next()?;
            }
        }
        caller.shard.set(ShardId(next as u8));
        caller.crowding.set(0);
        Ok(())
    }

    /// The others, from the one after `own` on.
    pub fn others(&self, own: ShardId) -> impl Iterator<Item = &Seqlock<Shard>> {
        let count = self.count();
        (1..count).map(move |step| &self[ShardId(((usize::from(own.0) + step) % count) as u8)])
    }

    /// Takes every shard's lock in order. The caller holds none.
    pub fn lock_each<'a, G>(&'a self, lock: impl Fn(&'a Seqlock<Shard>) -> G) -> Vec<G> {
        let mut guards = vec![lock(&self[ShardId::FIRST])];
        guards.extend(self.others(ShardId::FIRST).map(lock));
        guards
    }

    pub fn change_all(&self) -> AllShards<'_> {
        AllShards(self.lock_each(Seqlock::change))
    }
}

impl Index<ShardId> for Shards {
    type Output = Seqlock<Shard>;

    #[inline]
    fn index(&self, id: ShardId) -> &Seqlock<Shard> {
        self.shards[usize::from(id.0) % MAX_SHARDS].get().expect("a shard is opened before its id is used")
    }
}

impl Index<ShardId> for AllShards<'_> {
    type Output = Shard;

    fn index(&self, id: ShardId) -> &Shard {
        &self.0[usize::from(id.0)]
    }
}

impl IndexMut<ShardId> for AllShards<'_> {
    fn index_mut(&mut self, id: ShardId) -> &mut Shard {
        &mut self.0[usize::from(id.0)]
    }
}
