//! Moves an ignored handle's share of the counters to a site that is never judged.

use hipleak_recording::Tracked;
use hipleak_recording::{HandleRecord, SiteRecord};

use super::{Counters, Device};

impl Counters {
    /// The site that takes over the ignored handles of the one in `slot`.
    pub fn ignored_twin(&mut self, slot: u32) -> Tracked<u32> {
        let site = &self.sites[slot];
        let device = Device { runtime: site.runtime, ordinal: site.device };
        let key = (site.place, self.kind(slot), device, SiteRecord::IGNORED_SCOPE);
        self.site_slots.get(&key).copied().map_or_else(|| self.add_site(key), Ok)
    }

    pub fn hand_over(&mut self, handle: &HandleRecord, twin: u32) {
        let state = &mut self.site_states[handle.site as usize];
        self.history.forget(&mut state.window, handle);
        // The device's total does not change, so its history must not see the dip.
        let device = state.device.map(|device| device as usize);
        let window = device.map(|device| std::mem::take(&mut self.device_windows[device]));
        self.fall(handle.site, handle.bytes);
        self.rise(twin, handle.bytes);
        if let Some((device, window)) = device.zip(window) {
            self.device_windows[device] = window;
        }
    }
}
