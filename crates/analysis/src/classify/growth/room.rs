//! How much more a site can keep before its device is full, or its pool is.

use hipleak_recording::{DeviceRecord, Layer, PoolLimit, Recording, SiteRecord};

pub struct Room {
    bytes: u64,
    /// The size of the pool or the arena, if that is full before the device.
    pub limit_bytes: Option<u64>,
}

impl Room {
    /// Above the device's peak, as if no other process used it. None for host memory, and for a
    /// device of unknown size.
    pub fn for_site(recording: &Recording, site: &SiteRecord) -> Option<Room> {
        let device = recording.device(site.device().filter(|_| site.kind().is_some_and(super::is_vram))?)?;
        let sites_of = |layer: Layer| {
            let is_here = move |other: &&SiteRecord| other.layer == layer && other.device() == site.device();
            recording.sites.records().filter(is_here)
        };
        let in_use = |pool: &DeviceRecord| {
            let blocks = sites_of(pool.layer).filter(|site| site.is_block());
            blocks.map(|site| site.at_peak(device).bytes).fold(0, u64::saturating_add)
        };
        let is_pool = |pool: &&DeviceRecord| pool.layer != device.layer && pool.number == device.number;
        let (own, others): (Vec<&DeviceRecord>, Vec<&DeviceRecord>) =
            recording.devices.records().filter(is_pool).partition(|pool| pool.layer == site.layer);

        // What another allocator has reserved, it keeps for itself.
        let cached = others.into_iter().map(|pool| pool.live_bytes.saturating_sub(in_use(pool)));
        let taken = cached.fold(device.peak_bytes, u64::saturating_add);
        let on_device = Room { bytes: device.total_bytes.saturating_sub(taken), limit_bytes: None };

        let in_pool = own.first().zip(recording.allocator(site)).and_then(|(pool, allocator)| {
            let segments = || sites_of(pool.layer).filter(|site| site.is_segment()).map(|site| site.created);
            let limit = match allocator.limit {
                Some(PoolLimit::Bytes(bytes)) => bytes,
                Some(PoolLimit::ShareOfDevice(share)) => (share * device.total_bytes as f64) as u64,
                // An arena that has taken a second segment will take more.
                None if allocator.is_declared && segments().fold(0, u64::saturating_add) == 1 => {
                    pool.peak_bytes
                }
                None => return None,
            };
            // Otherwise it was the limit of some other pool of the framework's.
            Some(Room { bytes: limit.checked_sub(in_use(pool))?, limit_bytes: Some(limit) })
        });
        Some(in_pool.filter(|room| room.bytes < on_device.bytes).unwrap_or(on_device))
    }

    /// At so many bytes in each unit of time or work.
    pub fn lasts(&self, pace: f64) -> Option<f64> {
        (self.bytes > 0 && pace > 0.0).then(|| self.bytes as f64 / pace)
    }
}
