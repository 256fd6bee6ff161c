//! What each framework's pool and each arena had in use, against what it had reserved.

use std::cmp::Reverse;
use std::io;

use hipleak_report::Report;

use super::page::{PLAIN, Page};
use super::{TELLING_BYTES, TextOptions, bytes};

const MAX_SHOWN: usize = 4;

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let all = report
        .processes
        .iter()
        .flat_map(|process| process.allocators.iter().map(move |pool| (process, pool)));
    let mut pools: Vec<_> = all.filter(|(_, pool)| options.all || pool.device.is_some()).collect();
    pools.sort_by_key(|(_, pool)| (pool.device, &pool.title, Reverse(pool.peak_reserved_bytes)));
    if !options.all {
        // Of many processes, the one that reserved the most speaks for each device.
        pools.dedup_by_key(|(_, pool)| (pool.device, &pool.title));
        pools.retain(|(_, pool)| {
            pool.peak_reserved_bytes.unwrap_or(0).saturating_sub(pool.peak_in_use_bytes.unwrap_or(0))
                >= TELLING_BYTES
        });
        pools.truncate(MAX_SHOWN);
    }
    if !pools.is_empty() {
        page.block()?;
    }
    for (process, pool) in pools {
        let place = pool.device.map_or_else(|| "the host".to_owned(), |device| format!("device {device}"));
        let owner =
            if report.processes.len() > 1 { format!(" in {}", process.label()) } else { String::new() };
        let peak = pool.peak_in_use_bytes.zip(pool.peak_reserved_bytes).map(|(in_use, reserved)| {
            format!("{} in use at the peak and reserved up to {}", bytes(in_use), bytes(reserved))
        });
        let end = (pool.in_use_bytes > 0 || peak.is_none()).then(|| {
            format!("{} in use of {} at the end", bytes(pool.in_use_bytes), bytes(pool.reserved_bytes))
        });
        let figures = Vec::from_iter(peak.into_iter().chain(end)).join("; it had ");
        let text = format!("On {place}{owner}, {} had {figures}.", pool.title);
        page.paragraph(0, (PLAIN, ""), &text)?;
    }
    Ok(())
}
