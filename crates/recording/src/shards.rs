//! Under contention a process splits its tables into shards, each with records of its own for a
//! device or a site. A reader adds them up, and so sees one of each.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use crate::{Amount, DeviceKey, DeviceRecord, Recording, SiteRecord, SiteSlot};

impl Recording {
    pub(crate) fn join_shards(&mut self) {
        let peaks = self.join_devices();
        self.split_sites.clear();
        let mut firsts = FxHashMap::default();
        for slot in (0..self.sites.0.len() as u32).map(SiteSlot::new) {
            let share = self.sites.0[slot.index()];
            // In a running process, the first may be newer than our copy of its page.
            let is_first =
                |&slot: &SiteSlot| self.sites.get(slot).is_some_and(|site| site.first.get().is_none());
            let Some(first) = share.first.get().filter(is_first) else { continue };
            self.split_sites.entry(first).or_insert_with(|| vec![self.sites.0[first.index()]]).push(share);
            let device = share.occupied_device().and_then(|device| peaks.get(&device));
            self.sites.0[first.index()].absorb(&share, device.map(|&position| &self.devices.0[position]));
            self.sites.0[slot.index()] = SiteRecord::default();
            firsts.insert(slot, first);
        }
        if !firsts.is_empty() {
            for handle in &mut self.handles.0 {
                handle.site = firsts.get(&handle.site).copied().unwrap_or(handle.site);
            }
        }
    }

    /// A site as each shard has it. Their activities and trails do not add up.
    pub fn site_in_each_shard(&self, slot: SiteSlot) -> &[SiteRecord] {
        let whole = || self.sites.get(slot).map(std::slice::from_ref);
        self.split_sites.get(&slot).map(Vec::as_slice).or_else(whole).unwrap_or_default()
    }

    /// Returns each device's new slot.
    fn join_devices(&mut self) -> FxHashMap<DeviceKey, usize> {
        let (mut joined, mut positions) = (Vec::<DeviceRecord>::new(), FxHashMap::default());
        for share in self.devices.records() {
            match positions.entry(share.key()) {
                Entry::Vacant(position) => {
                    position.insert(joined.len());
                    joined.push(*share);
                }
                Entry::Occupied(position) => {
                    let device = &mut joined[*position.get()];
                    device.live_bytes = device.live_bytes.wrapping_add(share.live_bytes);
                    device.learn_peak(share);
                }
            }
        }
        self.devices.0 = joined;
        positions
    }
}

impl SiteRecord {
    fn absorb(&mut self, share: &SiteRecord, device: Option<&DeviceRecord>) {
        if let Some(device) = device {
            self.saved = self.at_peak(device).plus(share.at_peak(device));
            self.collected_bytes =
                self.collected_since_peak(device).saturating_add(share.collected_since_peak(device));
            (self.saved_peak, self.collected_peak) = (device.peak_number, device.peak_number);
        }
        self.created = self.created.saturating_add(share.created);
        self.live = self.live.plus(share.live);
        self.most = self.most.plus(share.most);
    }
}

impl DeviceRecord {
    /// Takes over another shard's peak, if that is the later one.
    pub fn learn_peak(&mut self, other: &DeviceRecord) {
        if other.peak_number > self.peak_number {
            (self.peak_bytes, self.peak_ns) = (other.peak_bytes, other.peak_ns);
            self.peak_number = other.peak_number;
        }
    }
}

impl Amount {
    pub fn plus(self, other: Amount) -> Amount {
        Amount {
            count: self.count.saturating_add(other.count),
            bytes: self.bytes.saturating_add(other.bytes),
        }
    }
}
