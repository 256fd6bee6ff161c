//! Each memory pool's bytes in use and high-water mark.

use std::io;

use hipleak_report::Report;

use super::page::{Page, STRONG};
use super::{TELLING_BYTES, TextOptions, bytes, counted};

const MAX_SHOWN: usize = 5;

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let mut pools: Vec<_> = report
        .processes
        .iter()
        .flat_map(|process| process.pools.iter().map(move |pool| (process, pool)))
        .filter(|(_, pool)| options.all || pool.used_bytes > 0 || pool.high_water_bytes >= TELLING_BYTES)
        .collect();
    if pools.is_empty() {
        return Ok(());
    }
    pools.sort_by_key(|(_, pool)| std::cmp::Reverse((pool.used_bytes, pool.high_water_bytes)));
    page.block()?;
    page.styled(0, &[(STRONG, "Memory pools")])?;
    let (shown, hidden) = pools.split_at(if options.all { pools.len() } else { pools.len().min(MAX_SHOWN) });
    for (process, pool) in shown {
        let name = if pool.default { "default pool".to_owned() } else { format!("pool {}", pool.number) };
        let device = pool.device.map(|device| format!(" on device {device}")).unwrap_or_default();
        let owner =
            if report.processes.len() > 1 { format!(" of {}", process.label()) } else { String::new() };
        let state = if pool.destroyed { ", destroyed" } else { "" };
        let (used, high) = (bytes(pool.used_bytes), bytes(pool.high_water_bytes));
        page.line(3, &format!("{name}{device}{owner}{state}: {used} in use, high-water mark {high}"))?;
    }
    if !hidden.is_empty() {
        page.line(3, &format!("… and {}", counted(hidden.len() as u64, "more pool")))?;
    }
    Ok(())
}
