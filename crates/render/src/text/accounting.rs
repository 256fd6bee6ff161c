//! All that the driver held on a device, at its peak and at the end.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::io;

use hipleak_analysis::breakdown::Lines;
use hipleak_report::{Accounting, Balance, Finding, FindingType, PartHolding, Report, ScratchSummary};

use super::page::{FAINT, Page, STRONG};
use super::{TELLING_BYTES, TextOptions, bytes, counted, number, site_name};

const MAX_SHOWN: usize = 2;
const MAX_HOLDERS: usize = 3;
const MAX_HOLDERS_OF_ALL: usize = 20;
const SMALLEST_HOLDER_BYTES: u64 = 1 << 20;
/// A GPU's first queue alone costs every program about 140 MiB.
const UNUSUAL_OVERHEAD_BYTES: u64 = 3 * TELLING_BYTES;

pub fn write(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let mut accounts = Vec::new();
    let losses = losses(report);
    for (position, process) in report.processes.iter().enumerate() {
        let owner =
            if report.processes.len() > 1 { format!(" in {}", process.label()) } else { String::new() };
        for device in &process.devices {
            let Some(accounting) = &device.accounting else { continue };
            let has_loss = losses.contains(&(position, device.device));
            if options.all || has_loss || !accounting.is_idle() && is_telling(accounting, report) {
                let weight = Reverse((has_loss, accounting.peak.driver_bytes));
                accounts.push((device.device, weight, owner.clone(), accounting));
            }
        }
    }
    accounts.sort_by_key(|&(device, weight, ..)| (device, weight));
    if !options.all {
        // Of many processes, one that lost memory speaks for each device, or else that with the largest peak.
        accounts.dedup_by_key(|(device, ..)| *device);
        accounts.sort_by_key(|&(_, weight, ..)| weight);
    }
    let shown = if options.all { accounts.len() } else { accounts.len().min(MAX_SHOWN) };
    for (device, _, owner, accounting) in &accounts[..shown] {
        page.block()?;
        page.styled(0, &[(STRONG, &format!("VRAM on device {device}{owner}, as the driver counts it"))])?;
        write_table(accounting, page)?;
        write_holders("At that peak, beside the program's handles:", &accounting.holders, options, page)?;
    }
    match accounts.len() - shown {
        0 => Ok(()),
        more => {
            page.line(3, &format!("… and on {}, which --all shows.", counted(more as u64, "more device")))
        }
    }
}

/// The processes and devices on which the runtime has retained memory.
fn losses(report: &Report) -> BTreeSet<(usize, u32)> {
    let is_retained = |finding: &&Finding| finding.is_open() && finding.finding_type == FindingType::Retained;
    let mut losses = BTreeSet::new();
    for finding in report.findings.iter().filter(is_retained) {
        for share in &finding.occurrences {
            losses.extend(finding.devices.iter().map(|&device| (share.process, device)));
        }
    }
    losses
}

/// Whether the program's own peak says too little, or the driver's is gated.
fn is_telling(accounting: &Accounting, report: &Report) -> bool {
    let Balance { driver_bytes, handles_bytes, pools, .. } = &accounting.peak;
    let in_pools = pools.iter().flat_map(|pool| [pool.in_use_bytes, pool.cached_bytes]);
    let programs = in_pools.fold(*handles_bytes, u64::saturating_add);
    driver_bytes.saturating_sub(programs) >= UNUSUAL_OVERHEAD_BYTES.max(driver_bytes / 4)
        || report.gate.max_driver_peak.is_some()
}

fn write_table(accounting: &Accounting, page: &mut Page) -> io::Result<()> {
    let size = |size: Option<u64>| size.map_or("unknown".to_owned(), bytes);
    let row = |peak, end, label: &str| format!("{:>10}  {:>10}  {label}", size(peak), size(end));
    page.styled(3, &[(FAINT, &format!("{:>10}  {:>10}", "at peak", "at end"))])?;
    for line in accounting.lines().iter().filter(|line| [line.peak_bytes, line.end_bytes] != [Some(0); 2]) {
        page.line(3, &row(line.peak_bytes, line.end_bytes, &line.label))?;
    }
    page.styled(
        3,
        &[(STRONG, &row(Some(accounting.peak.driver_bytes), Some(accounting.end.driver_bytes), "in all"))],
    )?;
    accounting.scratch.as_ref().and_then(describe_scratch).map_or(Ok(()), |text| page.line(3, &text))
}

/// Writes nothing, not even the heading, where none is worth a line.
pub fn write_holders(
    heading: &str,
    holders: &[PartHolding],
    options: &TextOptions,
    page: &mut Page,
) -> io::Result<()> {
    let lines = Lines::of_runtime(holders);
    let mut lines = if options.all { lines.first(MAX_HOLDERS_OF_ALL) } else { lines.first(MAX_HOLDERS) }.0;
    lines.retain(|line| options.all || line.bytes >= SMALLEST_HOLDER_BYTES);
    if !lines.is_empty() {
        page.line(3, heading)?;
    }
    lines.iter().try_for_each(|line| {
        let call = line.call.map(|call| format!("{call} in ")).unwrap_or_default();
        page.line(
            3,
            &format!("{:>10}  {} from {call}{}", bytes(line.bytes), line.noun, site_name(line.stack)),
        )
    })
}

/// None where no queue had any.
pub fn describe_scratch(scratch: &ScratchSummary) -> Option<String> {
    let end =
        (scratch.current_bytes > 0).then(|| format!(" and {} at the end", bytes(scratch.current_bytes)));
    let once = (scratch.use_once > 0).then(|| format!(", {} for one launch only", number(scratch.use_once)));
    let (most, allocations) = (bytes(scratch.peak_bytes), counted(scratch.allocations, "allocation"));
    let [end, once] = [end, once].map(Option::unwrap_or_default);
    (scratch.allocations > 0).then(|| format!("Scratch in queues: {most} at most{end}; {allocations}{once}."))
}
