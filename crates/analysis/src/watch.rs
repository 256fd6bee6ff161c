//! What each site of a running process holds, and how that has moved of late.

use std::collections::{HashMap, VecDeque};

use hipleak_recording::kind::Kind;
use hipleak_recording::{Amount, CallId, Recording, SiteSlot};
use hipleak_report::{Growth, Stack, site_key};
use hipleak_symbols::Symbolizer;

use crate::classify::blocks::from_line;

/// How many updates a trend looks back.
pub const WINDOW: u64 = 30;

/// One update of the view.
#[derive(Clone, Copy, Default)]
pub struct Update {
    pub number: u64,
    pub seconds: f64,
}

pub struct WatchedSite {
    /// Its process's place on the board, and its own in that process.
    pub id: (usize, usize),
    pub pid: u32,
    pub device: Option<u32>,
    pub kind: Kind,
    pub call: Option<String>,
    pub stack: Stack,
    pub recent: RecentChanges,
    /// What a report would say of it now.
    pub growth: Option<Growth>,
}

pub struct WatchedSites {
    /// The process's place on the board.
    number: usize,
    pub list: Vec<WatchedSite>,
    /// Sites of the recording that name the same lines share a row.
    rows_by_slot: HashMap<SiteSlot, usize>,
    rows: HashMap<(u64, CallId, Kind, i16), usize>,
    first_seen: Option<Update>,
}

impl WatchedSites {
    pub fn new(number: usize) -> WatchedSites {
        WatchedSites {
            number,
            list: Vec::new(),
            rows_by_slot: HashMap::new(),
            rows: HashMap::new(),
            first_seen: None,
        }
    }

    pub fn update(&mut self, recording: &Recording, symbolizer: &mut Symbolizer, start: Update, now: Update) {
        let mut stacks = symbolizer.stacks(recording);
        let mut live = vec![Amount::default(); self.list.len()];
        for (slot, site) in recording
            .sites
            .slots()
            .filter(|(_, site)| site.live.count > 0 && !site.is_ignored() && !site.is_segment())
        {
            let Some(kind) = site.kind() else { continue };
            let row = *self.rows_by_slot.entry(slot).or_insert_with(|| {
                let (stack, call) = (from_line(site, stacks.get(site.place.stack())), site.place.call());
                *self.rows.entry((site_key(&stack), call, kind, site.device)).or_insert_with(|| {
                    let (id, call) = ((self.number, self.list.len()), stacks.call(site.place));
                    let (pid, device) = (recording.process.pid, site.device());
                    self.list.push(WatchedSite {
                        id,
                        pid,
                        device,
                        kind,
                        call,
                        stack,
                        recent: RecentChanges::default(),
                        growth: None,
                    });
                    live.push(Amount::default());
                    id.1
                })
            });
            let bytes = if kind.has_own_memory() { site.live.bytes } else { 0 };
            let Amount { count, bytes: before } = live[row];
            live[row] =
                Amount { count: count.saturating_add(site.live.count), bytes: before.saturating_add(bytes) };
        }
        self.list.iter_mut().for_each(|site| site.growth = None);
        for (slots, growth) in crate::classify::growth::climbs(recording, stacks) {
            if let Some(&row) = slots.iter().find_map(|slot| self.rows_by_slot.get(slot)) {
                match &mut self.list[row].growth {
                    Some(earlier) => earlier.absorb(growth),
                    none => *none = Some(growth),
                }
            }
        }
        let first = *self.first_seen.get_or_insert(now);
        let start = if first.number > start.number { first } else { start };
        self.list.iter_mut().zip(live).for_each(|(site, live)| site.recent.see(live, start, now));
    }
}

#[derive(Default)]
pub struct RecentChanges {
    pub live: Amount,
    pub count_per_second: f64,
    pub bytes_per_second: f64,
    /// The updates of the window in which it changed, each with what it held before. Most sites
    /// have none.
    changes: VecDeque<(u64, Amount)>,
}

impl RecentChanges {
    /// `start` is the first update of the window. What a site holds at that one is no change.
    pub fn see(&mut self, live: Amount, start: Update, now: Update) {
        if live != self.live {
            self.changes.push_back((now.number, self.live));
        }
        self.live = live;
        while self.changes.front().is_some_and(|&(number, _)| number <= start.number) {
            self.changes.pop_front();
        }
        let then = self.at(start.number);
        let rate = |to: u64, from: u64| {
            if to == from { 0.0 } else { (to as f64 - from as f64) / (now.seconds - start.seconds) }
        };
        (self.count_per_second, self.bytes_per_second) =
            (rate(live.count, then.count), rate(live.bytes, then.bytes));
    }

    /// What it held at an update of the window.
    pub fn at(&self, update: u64) -> Amount {
        self.changes.iter().find(|&&(number, _)| number > update).map_or(self.live, |&(_, before)| before)
    }

    pub fn is_worth_showing(&self) -> bool {
        self.live.count > 0 || !self.changes.is_empty()
    }
}
