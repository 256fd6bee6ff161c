//! Events that wait for a session. A process may use HSA all its life and never HIP, so only what
//! is live is kept.

use std::collections::BTreeMap;

use hipleak_tracker::DriverEvent;
use rustc_hash::FxHashMap;

/// What an event is about.
#[derive(PartialEq, Eq, Hash)]
enum Topic {
    Gpu(u32),
    ScratchAddress(u32),
    Block(u64),
    Piece(u64),
    Queue(u32),
    Tools,
    Sight,
    /// A queue's ring, and which of its two areas.
    Scratch(u64, bool),
    Other,
}

#[derive(Default)]
pub struct Backlog {
    events: BTreeMap<u64, DriverEvent>,
    latest: FxHashMap<Topic, u64>,
    count: u64,
}

/// Also says whether the event ends what it is about.
fn topic(event: &DriverEvent) -> (Topic, bool) {
    match *event {
        DriverEvent::GpuOpened { gpu, .. } => (Topic::Gpu(gpu), false),
        DriverEvent::ScratchPlaced { gpu, .. } => (Topic::ScratchAddress(gpu), false),
        DriverEvent::BlockAllocated { block, .. } => (Topic::Block(block), false),
        DriverEvent::BlockFreed { block, .. } => (Topic::Block(block), true),
        DriverEvent::PieceAllocated { address, .. } => (Topic::Piece(address), false),
        DriverEvent::PieceFreed { address, .. } => (Topic::Piece(address), true),
        DriverEvent::QueueCreated { queue, .. } => (Topic::Queue(queue), false),
        DriverEvent::QueueDestroyed { queue } => (Topic::Queue(queue), true),
        DriverEvent::ScratchWatched => (Topic::Tools, false),
        DriverEvent::Scratch(event) => {
            let is_alternate = event.flags & hipleak_recording::ScratchRecord::ALTERNATE != 0;
            (Topic::Scratch(event.ring, is_alternate), event.bytes == 0)
        }
        DriverEvent::LostSight => (Topic::Sight, false),
        DriverEvent::BlockRefused { .. }
        | DriverEvent::BlockKeptOpen { .. }
        | DriverEvent::CallEnded
        | DriverEvent::ExitBegan => (Topic::Other, true),
    }
}

impl Backlog {
    /// Once there is a ledger, an event may end something that it knows, so all are kept.
    pub fn add(&mut self, event: DriverEvent, has_ledger: bool) {
        self.count += 1;
        if !has_ledger {
            let (topic, ends) = topic(&event);
            let earlier =
                if ends { self.latest.remove(&topic) } else { self.latest.insert(topic, self.count) };
            if let Some(earlier) = earlier {
                self.events.remove(&earlier);
            }
            if ends {
                return;
            }
        }
        self.events.insert(self.count, event);
    }

    /// Oldest first.
    pub fn drain(&mut self) -> impl Iterator<Item = DriverEvent> + use<> {
        std::mem::take(self).events.into_values()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn allocated(block: u64) -> DriverEvent {
        DriverEvent::BlockAllocated { gpu: 1, block, address: 0, bytes: 4096, requester: None }
    }

    fn freed(block: u64) -> DriverEvent {
        DriverEvent::BlockFreed { block, in_call: false }
    }

    #[test]
    fn only_what_is_live_waits_for_the_session() {
        let mut backlog = Backlog::default();
        backlog.add(allocated(0), false);
        for block in 1..1000 {
            backlog.add(allocated(block), false);
            backlog.add(freed(block), false);
            backlog.add(freed(block + 1000), false);
        }
        assert_eq!((backlog.events.len(), backlog.latest.len()), (1, 1));
        backlog.add(freed(7), true);
        assert_eq!(backlog.drain().collect::<Vec<_>>(), [allocated(0), freed(7)]);
    }
}
