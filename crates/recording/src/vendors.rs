//! Each vendor numbers its devices from 0. Where one process used two, a reader gives NVIDIA's other
//! numbers, so that a number means one device in every report.

use crate::{DeviceKey, Recording, Subject, Vendor};

/// No machine has so many of AMD's.
pub const FIRST_BESIDE_AMD: u8 = 100;

impl Recording {
    pub fn has_two_vendors(&self) -> bool {
        let has = |vendor| self.sites.records().any(|site| site.vendor == vendor as u8 && site.device >= 0);
        has(Vendor::Nvidia) && has(Vendor::Amd)
    }

    pub(crate) fn part_vendors(&mut self) {
        if !self.has_two_vendors() {
            return;
        }
        let shift = |vendor: u8, is_known: bool| {
            FIRST_BESIDE_AMD * u8::from(is_known && vendor == Vendor::Nvidia as u8)
        };
        for site in self.sites.0.iter_mut().chain(self.split_sites.values_mut().flatten()) {
            site.device = site.device.saturating_add(shift(site.vendor, site.device >= 0).into());
        }
        for failure in &mut self.failures.0 {
            failure.device = failure.device.saturating_add(shift(failure.vendor, failure.device >= 0).into());
        }
        for pool in &mut self.pools.0 {
            pool.device = pool.device.saturating_add(shift(pool.vendor, pool.device >= 0).into());
        }
        for device in &mut self.devices.0 {
            device.number = device.number.saturating_add(shift(device.vendor, device.number > 0).into());
        }
        for history in &mut self.histories.0 {
            if let Some(Subject::Device(key)) = Subject::from_word(history.subject) {
                let ordinal = key.ordinal.saturating_add(shift(key.vendor, true).into());
                history.subject = Subject::Device(DeviceKey { ordinal, ..key }).to_word();
            }
        }
    }
}
