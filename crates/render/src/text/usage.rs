//! Failed allocations, and each device's peak, with the sites that held the memory then.

use std::cmp::Reverse;
use std::io;

use hipleak_analysis::classify::blocks;
use hipleak_analysis::classify::wording::noun;
use hipleak_recording::kind::Kind;
use hipleak_report::{
    DeviceSummary, Holding, Keepers, OutOfMemory, ProcessSummary, Report, culprit_frame, site_key,
};
use rustc_hash::FxHashMap;

use super::page::{BAD, DOUBTFUL, FAINT, PLAIN, Page, STRONG};
use super::{TELLING_BYTES, TextOptions, bytes, counted, duration, keepers, site_name, stack};

const MAX_FAILURES: usize = 3;
const MAX_PEAKS: usize = 8;
const MAX_HOLDERS: usize = 3;
const MAX_HOLDERS_OF_ALL: usize = 20;

pub fn write_failures(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    // A framework's retries, and the ranks of a job, fail at one line by many paths.
    let mut lines = FxHashMap::<u64, usize>::default();
    let mut failures: Vec<(&ProcessSummary, &OutOfMemory, u64)> = Vec::new();
    for process in &report.processes {
        for failure in &process.out_of_memory {
            let line = site_key(culprit_frame(&failure.stack).map_or(&[], std::slice::from_ref));
            let position = *lines.entry(line).or_insert(failures.len());
            match failures.get_mut(position) {
                Some(shown) => {
                    let count = shown.2.saturating_add(failure.count);
                    *shown = if failure.fatal && !shown.1.fatal {
                        (process, failure, count)
                    } else {
                        (shown.0, shown.1, count)
                    };
                }
                None => failures.push((process, failure, failure.count)),
            }
        }
    }
    failures.sort_by_key(|(_, failure, _)| !failure.fatal);
    let shown = if options.all { failures.len() } else { failures.len().min(MAX_FAILURES) };
    for &(process, failure, count) in &failures[..shown] {
        page.block()?;
        page.styled(
            0,
            &[
                (DOUBTFUL, "Out of memory"),
                (STRONG, &format!(" in {}", site_name(&failure.stack))),
                (BAD, if failure.fatal { " (fatal)" } else { "" }),
            ],
        )?;
        page.paragraph(3, (PLAIN, ""), &describe(failure, count, &owner(report, process)))?;
        if let Some(pool) = &failure.pool {
            page.paragraph(3, (PLAIN, ""), &pool.summary)?;
        }
        stack::write(&failure.stack, 7, options.all, page)?;
        if !failure.holders.is_empty() {
            page.line(3, &format!("The program held {} then:", bytes(failure.live_bytes)))?;
            write_holders(&failure.holders, failure.live_bytes, 5.max(holder_limit(options)), page)?;
            keepers::write_collector_note(failure.collector_note.as_deref(), 3, page)?;
            if failure.fatal {
                keepers::offer(&failure.holders[0].stack, process, 3, page)?;
            }
        }
        if let Some(driver) = &failure.driver {
            let heading = format!("The driver held {} in all, with:", bytes(driver.driver_bytes));
            super::accounting::write_holders(&heading, &failure.driver_holders, options, page)?;
        }
    }
    match failures.len() - shown {
        0 => Ok(()),
        more => page.line(3, &format!("… and at {}, which --all shows.", counted(more as u64, "more line"))),
    }
}

pub fn describe(failure: &OutOfMemory, count: u64, owner: &str) -> String {
    let call = failure.call.as_deref().unwrap_or("A call");
    let request = match failure.requested_bytes {
        0 => format!("make its {}", noun(failure.kind)),
        size if failure.kind == Kind::Scratch => format!("get {} of scratch for its kernel", bytes(size)),
        size if failure.kind == Kind::Runtime => format!("get {} for the runtime's own use", bytes(size)),
        size => format!("get {}", bytes(size)),
    };
    let device = failure.device.map(|device| format!(" on device {device}")).unwrap_or_default();
    let times =
        if count > 1 { format!(" This line failed {}.", counted(count, "time")) } else { String::new() };
    format!("{call} could not {request}{device}{owner}, {} into the run.{times}", duration(failure.last_ns))
}

pub fn write_peaks(report: &Report, options: &TextOptions, page: &mut Page) -> io::Result<()> {
    let devices = report
        .processes
        .iter()
        .flat_map(|process| process.devices.iter().map(move |device| (process, device)));
    let mut peaks: Vec<_> = devices.filter(|(_, device)| device.peak_bytes > 0).collect();
    peaks.sort_by_key(|(_, device)| (device.device, Reverse(device.peak_bytes)));
    if !options.all {
        // Of many processes, the one with the largest peak speaks for each device.
        peaks.dedup_by_key(|(_, device)| device.device);
        peaks.retain(|(process, device)| is_peak_telling(report, process, device));
        peaks.truncate(MAX_PEAKS);
    }
    if !peaks.is_empty() {
        page.block()?;
    }
    for (process, device) in peaks {
        let total = device.total_bytes.map(|total| format!(" of {}", bytes(total))).unwrap_or_default();
        let details =
            format!(": {}{total}, {} into the run", bytes(device.peak_bytes), duration(device.peak_ns));
        let heading = format!("Peak on device {}{}", device.device, owner(report, process));
        page.styled(0, &[(STRONG, &heading), (PLAIN, &details)])?;
        write_holders(&device.peak_holders, device.peak_bytes, holder_limit(options), page)?;
        keepers::write_collector_note(device.collector_note.as_deref(), 3, page)?;
    }
    Ok(())
}

/// A fatal failure has told of the same holders.
fn is_peak_telling(report: &Report, process: &ProcessSummary, device: &DeviceSummary) -> bool {
    let is_told = |failure: &OutOfMemory| {
        failure.fatal
            && failure.device == Some(device.device)
            && failure.live_bytes >= device.peak_bytes / 10 * 9
    };
    device.collector_note.is_some()
        || report.gate.max_peak.is_some()
        || device.peak_bytes >= TELLING_BYTES && !process.out_of_memory.iter().any(is_told)
}

fn holder_limit(options: &TextOptions) -> usize {
    if options.all { MAX_HOLDERS_OF_ALL } else { MAX_HOLDERS }
}

fn owner(report: &Report, process: &ProcessSummary) -> String {
    if report.processes.len() > 1 { format!(" in {}", process.label()) } else { String::new() }
}

/// Sites with the same line of the user's are one row, since that line is all that a row shows.
fn write_holders(holders: &[Holding], total: u64, limit: usize, page: &mut Page) -> io::Result<()> {
    let (mut rows, mut kept) = (FxHashMap::<_, (u64, u64)>::default(), FxHashMap::<_, Keepers>::default());
    for holder in holders {
        kept.entry(site_name(&holder.stack)).or_default().absorb(holder.keepers.clone());
        let noun = blocks::noun(holder.kind, holder.call.as_deref(), holder.allocator.as_deref());
        let (size, count) = rows.entry((site_name(&holder.stack), noun)).or_default();
        (*size, *count) = (size.saturating_add(holder.bytes), count.saturating_add(holder.count));
    }
    let mut rows: Vec<_> = rows.into_iter().map(|(name, amount)| (Reverse(amount), name)).collect();
    rows.sort_unstable();
    let mut rest = total;
    for (Reverse((size, count)), (name, noun)) in rows.iter().take(limit) {
        page.line(3, &format!("{:>10}  {} from {name}", bytes(*size), counted(*count, noun)))?;
        keepers::write(&kept.remove(name).unwrap_or_default(), 15, page)?;
        rest = rest.saturating_sub(*size);
    }
    if rest > 0 && !rows.is_empty() {
        page.styled(3, &[(FAINT, &format!("{:>10}  from other sites", bytes(rest)))])?;
    }
    Ok(())
}
