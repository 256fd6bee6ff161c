//! What each site holds in one shard: now, at most, and at its device's peak.

use hipleak_recording::journal::Table;
use hipleak_recording::layout::MAX_SITES;
use hipleak_recording::{Amount, HandleRecord, SiteRecord, SiteSlot, Slot, Tracked, Trouble};
use rustc_hash::FxHashMap;

use crate::peak::{GaugeId, Gauges, OpenGauge};
use crate::shards::ShardId;
use crate::sites::SiteKey;
use crate::trails::{self, Trails};
use crate::window::Window;
use crate::{Caller, Common, Handle};

/// What the recording does not need of a site.
pub struct SiteState {
    key: SiteKey,
    /// Of the device whose memory it takes.
    pub gauge: Option<GaugeId>,
    pub window: Window,
}

pub struct Counters {
    shard: ShardId,
    common: &'static Common,
    pub sites: Table<SiteRecord>,
    /// In pages like those of `sites`, where other shards' are empty.
    states: Vec<Vec<SiteState>>,
    slots: FxHashMap<SiteKey, SiteSlot>,
    /// By stack id, the site that it last created at. Nearly every stack has just one.
    likely_sites: Vec<SiteSlot>,
    /// A bit for each slot of `sites`.
    charted: Vec<u64>,
    pub gauges: Gauges,
    trails: Trails,
}

impl Counters {
    pub fn new(shard: ShardId, common: &'static Common) -> Counters {
        Counters {
            shard,
            common,
            sites: Table::new(common.journal),
            states: Vec::new(),
            slots: FxHashMap::default(),
            likely_sites: Vec::new(),
            charted: Vec::new(),
            gauges: Gauges::new(common.journal),
            trails: Trails::new(common.journal, &common.trails_wanted),
        }
    }

    #[inline]
    pub fn state(&self, site: SiteSlot) -> &SiteState {
        &self.states[site.page()][site.offset()]
    }

    #[inline]
    pub fn state_mut(&mut self, site: SiteSlot) -> &mut SiteState {
        &mut self.states[site.page()][site.offset()]
    }

    /// Those that the history must look at. It leaves the others in their own thread's cache.
    pub fn charted_sites(&self) -> Vec<SiteSlot> {
        let words = (0..).step_by(64).zip(&self.charted).filter(|&(_, &word)| word != 0);
        let slots = words.flat_map(|(first, word)| {
            (0..64).filter(move |bit| word >> bit & 1 != 0).map(move |bit| first + bit)
        });
        slots.map(Slot::new).collect()
    }

    pub fn change_window(&mut self, slot: SiteSlot, change: impl FnOnce(&mut Window)) {
        let mut site = self.open(slot);
        change(site.window);
        site.chart();
    }

    #[inline(always)]
    fn open(&mut self, slot: SiteSlot) -> OpenSite<'_> {
        let SiteState { gauge, window, .. } = &mut self.states[slot.page()][slot.offset()];
        OpenSite {
            record: &mut self.sites[slot],
            window,
            gauge: gauge.map(|gauge| self.gauges.open(gauge)),
            charted: (&mut self.charted[slot.index() / 64], 1 << (slot.index() % 64)),
            trails: &mut self.trails,
        }
    }

    #[inline]
    pub fn key(&self, site: SiteSlot) -> SiteKey {
        self.state(site).key
    }

    #[inline]
    pub fn handle(&self, record: &HandleRecord) -> Handle {
        let SiteKey { issuer, kind, .. } = self.key(record.site);
        issuer.handle(kind, record.handle)
    }

    #[inline]
    pub fn site(&mut self, key: SiteKey) -> Tracked<SiteSlot> {
        match self.likely_sites.get(key.place.stack().0 as usize) {
            Some(&slot) if self.state(slot).key == key => Ok(slot),
            _ => self.look_up_site(key),
        }
    }

    #[inline(never)]
    fn look_up_site(&mut self, key: SiteKey) -> Tracked<SiteSlot> {
        let slot = match self.slots.get(&key) {
            Some(&slot) => slot,
            None => self.add_site(key)?,
        };
        let stack = key.place.stack().0 as usize;
        self.likely_sites.resize(self.likely_sites.len().max(stack + 1), slot);
        self.likely_sites[stack] = slot;
        Ok(slot)
    }

    #[cold]
    fn add_site(&mut self, key: SiteKey) -> Tracked<SiteSlot> {
        let slot = self.sites.reserve()?;
        if slot.number() >= MAX_SITES {
            return Err(Trouble::Limit);
        }
        let record = key.record(slot, self.common.sites.register(key, slot, self.shard));
        let size = || self.common.device_sizes.lock().get(&key.device).copied().unwrap_or(0);
        let gauge = record.occupied_device().map(|device| self.gauges.of(device, size)).transpose()?;
        self.sites.fill(slot, record);
        self.states.resize_with(slot.page() + 1, Vec::new);
        self.states[slot.page()].push(SiteState { key, gauge, window: Window::default() });
        self.charted.resize(slot.index() / 64 + 1, 0);
        self.slots.insert(key, slot);
        Ok(slot)
    }

    /// The caller has gathered the headroom, or holds every shard.
    #[inline(always)]
    pub fn rise(&mut self, caller: &Caller, slot: SiteSlot, bytes: u64, now_ns: u64) -> Tracked {
        let mut site = self.open(slot);
        crate::keepers::notice(caller, site.record, bytes);
        site.trails.made(site.record, bytes, &caller.worker, now_ns)?;
        site.add(bytes);
        if let Some(gauge) = site.gauge {
            gauge.rise(bytes, now_ns);
        }
        Ok(())
    }

    #[inline(always)]
    pub fn fall(&mut self, caller: &Caller, slot: SiteSlot, bytes: u64) {
        let mut site = self.open(slot);
        trails::released(&mut site.record.activity, caller.worker.work());
        site.remove(bytes);
        if let Some(gauge) = site.gauge {
            gauge.fall(bytes);
        }
    }

    /// Moves a handle's share, and its part in any climb, to another site of the same device.
    pub fn transfer(&mut self, from: SiteSlot, to: SiteSlot, handle: &HandleRecord) {
        self.trails.forget(&mut self.sites[from], handle);
        self.open(from).remove(handle.bytes);
        self.open(to).add(handle.bytes);
    }

    /// Moves a handle from one site and gauge to another, as if it had been made there.
    pub fn hand_over(&mut self, from: SiteSlot, to: SiteSlot, handle: &HandleRecord) {
        self.transfer(from, to, handle);
        let moved = self.sites[from].created.min(1);
        self.sites[from].created -= moved;
        self.sites[to].created += moved;
        if self.sites[from].created == 0 {
            self.trails.clear(&mut self.sites[from]);
        }
        if let Some((old, new)) = self.state(from).gauge.zip(self.state(to).gauge) {
            self.gauges.open(old).fall(handle.bytes);
            self.gauges.open(new).rise(handle.bytes, handle.created_ns);
        }
    }
}

/// All that a change of one site touches, looked up once.
struct OpenSite<'a> {
    record: &'a mut SiteRecord,
    window: &'a mut Window,
    gauge: Option<OpenGauge<'a>>,
    /// Its word of [`Counters::charted`], and its bit there.
    charted: (&'a mut u64, u64),
    trails: &'a mut Trails,
}

impl OpenSite<'_> {
    #[inline(always)]
    fn add(&mut self, bytes: u64) {
        let (live, most) = (self.record.live, self.record.most);
        let live = Amount { count: live.count + 1, bytes: live.bytes.wrapping_add(bytes) };
        self.record.most = Amount { count: most.count.max(live.count), bytes: most.bytes.max(live.bytes) };
        self.hold(live);
    }

    #[inline(always)]
    fn remove(&mut self, bytes: u64) {
        let live = self.record.live;
        self.hold(Amount { count: live.count - 1, bytes: live.bytes.wrapping_sub(bytes) });
    }

    #[inline(always)]
    fn hold(&mut self, live: Amount) {
        let site = &mut *self.record;
        if let Some(gauge) = self.gauge.as_ref().filter(|gauge| gauge.record.peak_number != site.saved_peak) {
            site.saved = site.live;
            site.saved_peak = gauge.record.peak_number;
        }
        site.live = live;
        self.window.see(live);
        self.chart();
    }

    #[inline(always)]
    fn chart(&mut self) {
        let (word, bit) = (&mut *self.charted.0, self.charted.1);
        if self.window.is_charted(self.record.live) {
            *word |= bit;
        } else {
            (*word, self.window.most_bytes) = (*word & !bit, 0);
        }
    }
}
