//! What each site and each device holds now, and held at its peak.

mod ignored;

use hipleak_recording::Tracked;
use hipleak_recording::journal::{Journal, Table};
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::MAX_SITES;
use hipleak_recording::{Amount, DeviceRecord, Place, SiteRecord, Subject, Trouble};
use rustc_hash::FxHashMap;

use crate::history::{History, Window};
use crate::{Creation, Device};

/// What the recording does not need of a site.
struct Site {
    kind: Kind,
    /// The slot of the device whose memory it takes.
    device: Option<u32>,
    window: Window,
}

pub struct Counters {
    pub sites: Table<SiteRecord>,
    site_states: Vec<Site>,
    site_slots: FxHashMap<(Place, Kind, Device, u32), u32>,
    /// By stack id, the site that it last created at. Nearly every stack has just one.
    likely_sites: Vec<u32>,
    devices: Table<DeviceRecord>,
    device_windows: Vec<Window>,
    device_sizes: FxHashMap<u32, u64>,
    /// What the driver holds on each device, by its ordinal.
    driver_totals: FxHashMap<u32, (Amount, Window)>,
    history: History,
}

impl Counters {
    pub fn new(journal: &'static Journal) -> Counters {
        Counters {
            sites: Table::new(journal),
            site_states: Vec::new(),
            site_slots: FxHashMap::default(),
            likely_sites: Vec::new(),
            devices: Table::new(journal),
            device_windows: Vec::new(),
            device_sizes: FxHashMap::default(),
            driver_totals: FxHashMap::default(),
            history: History::new(journal),
        }
    }

    #[inline]
    pub fn kind(&self, site: u32) -> Kind {
        self.site_states[site as usize].kind
    }

    /// The slot of the creation's site, which has now made one more.
    #[inline]
    pub fn site(&mut self, creation: &Creation, device: Device) -> Tracked<u32> {
        let key = (creation.place, creation.handle.kind, device, creation.scope);
        let fits = |site: &SiteRecord| {
            (site.place, site.kind, site.runtime, site.device, site.scope)
                == (
                    creation.place,
                    creation.handle.kind as u8,
                    device.runtime,
                    device.ordinal,
                    creation.scope,
                )
        };
        let slot = match self.likely_sites.get(creation.place.stack().0 as usize) {
            Some(&slot) if fits(&self.sites[slot]) => slot,
            _ => self.look_up_site(key)?,
        };
        self.sites[slot].created += 1;
        Ok(slot)
    }

    #[inline(never)]
    fn look_up_site(&mut self, key: (Place, Kind, Device, u32)) -> Tracked<u32> {
        let slot = match self.site_slots.get(&key) {
            Some(&slot) => slot,
            None => self.add_site(key)?,
        };
        let stack = key.0.stack().0 as usize;
        self.likely_sites.resize(self.likely_sites.len().max(stack + 1), slot);
        self.likely_sites[stack] = slot;
        Ok(slot)
    }

    #[cold]
    fn add_site(&mut self, key: (Place, Kind, Device, u32)) -> Tracked<u32> {
        let (place, kind, Device { runtime, ordinal }, scope) = key;
        if self.sites.len() == MAX_SITES as usize {
            return Err(Trouble::Limit);
        }
        let occupied = u32::try_from(ordinal).ok().filter(|_| kind.occupies_device());
        let device = occupied.map(|ordinal| self.device(ordinal)).transpose()?;
        let number = self.sites.len() as u64 + 1;
        let record = SiteRecord {
            number,
            place,
            kind: kind as u8,
            runtime,
            device: ordinal,
            scope,
            ..SiteRecord::default()
        };
        let slot = self.sites.insert(record)?;
        self.site_states.push(Site { kind, device, window: Window::default() });
        self.site_slots.insert(key, slot);
        Ok(slot)
    }

    fn device(&mut self, ordinal: u32) -> Tracked<u32> {
        if let Some((slot, _)) = self.devices.slots().find(|(_, device)| device.ordinal() == ordinal) {
            return Ok(slot);
        }
        let total_bytes = self.device_sizes.get(&ordinal).copied().unwrap_or(0);
        let slot = self.devices.insert(DeviceRecord {
            number: u64::from(ordinal) + 1,
            total_bytes,
            ..DeviceRecord::default()
        })?;
        self.device_windows.push(Window::default());
        Ok(slot)
    }

    pub fn set_device_size(&mut self, ordinal: u32, bytes: u64) {
        self.device_sizes.insert(ordinal, bytes);
        let slot = self.devices.slots().find(|(_, device)| device.ordinal() == ordinal).map(|(slot, _)| slot);
        if let Some(slot) = slot {
            self.devices[slot].total_bytes = bytes;
        }
    }

    #[inline]
    pub fn rise(&mut self, site: u32, bytes: u64) {
        self.shift(site, |live| Amount { count: live.count + 1, bytes: live.bytes.wrapping_add(bytes) });
    }

    #[inline]
    pub fn fall(&mut self, site: u32, bytes: u64) {
        self.shift(site, |live| Amount { count: live.count - 1, bytes: live.bytes.wrapping_sub(bytes) });
    }

    #[inline]
    fn shift(&mut self, slot: u32, change: impl FnOnce(Amount) -> Amount) {
        let (site, state) = (&mut self.sites[slot], &mut self.site_states[slot as usize]);
        let (before, live) = (site.live, change(site.live));
        if let Some(device_slot) = state.device {
            let device = &mut self.devices[device_slot];
            if site.saved_peak != device.peak_number {
                site.saved = before;
                site.saved_peak = device.peak_number;
            }
            device.live_bytes = device.live_bytes.wrapping_add(live.bytes).wrapping_sub(before.bytes);
            if device.live_bytes > device.peak_bytes {
                device.peak_bytes = device.live_bytes;
                device.peak_ns = self.history.now_ns;
                device.peak_number += 1;
            }
            self.device_windows[device_slot as usize].see(Amount { count: 0, bytes: device.live_bytes });
        }
        site.live = live;
        site.most = Amount { count: site.most.count.max(live.count), bytes: site.most.bytes.max(live.bytes) };
        state.window.see(live);
    }

    pub fn see_driver(&mut self, ordinal: u32, bytes: u64) {
        let (total, window) = self.driver_totals.entry(ordinal).or_default();
        total.bytes = bytes;
        window.see(*total);
    }

    /// Moves the clock on. A time in the past, such as 0, leaves it.
    #[inline]
    pub fn advance(&mut self, now_ns: u64) -> Tracked {
        while self.history.bucket_is_over_at(now_ns, self.site_states.is_empty()) {
            self.close_bucket()?;
        }
        Ok(())
    }

    #[cold]
    fn close_bucket(&mut self) -> Tracked {
        for (slot, window) in (0..).zip(&mut self.device_windows) {
            let device = &self.devices[slot];
            let live = Amount { count: 0, bytes: device.live_bytes };
            self.history.close(Subject::Device(device.ordinal()), window, live, true)?;
        }
        for (&ordinal, (total, window)) in &mut self.driver_totals {
            self.history.close(Subject::Driver(ordinal), window, *total, true)?;
        }
        let threshold = self.history.large_bytes(self.site_states.iter().map(|state| &state.window));
        for (slot, state) in (0..).zip(&mut self.site_states) {
            let site = &mut self.sites[slot];
            let is_wanted = state.window.may_grow(site.most.count) || state.window.most_bytes() >= threshold;
            let is_wanted = is_wanted && !site.is_ignored();
            site.history =
                self.history.close(Subject::Site(slot), &mut state.window, site.live, is_wanted)?.into();
        }
        self.history.next_bucket();
        Ok(())
    }
}
