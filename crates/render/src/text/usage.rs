//! Failed allocations, and each device's peak, with the sites that held the memory then.

use std::cmp::Reverse;
use std::io;

use hipleak_analysis::Sum;
use hipleak_analysis::breakdown::Lines;
use hipleak_analysis::classify::wording::noun;
use hipleak_recording::kind::Kind;
use hipleak_report::{
    DeviceSummary, Frame, Holding, OutOfMemory, ProcessSummary, Report, culprit_frame, from_culprit, site_key,
};
use rustc_hash::FxHashMap;

use super::page::{BAD, DOUBTFUL, FAINT, PLAIN, Page, STRONG};
use super::{TELLING_BYTES, TextOptions, bytes, counted, duration, findings, keepers, site_name, stack};

const MAX_FAILURES: usize = 3;
const MAX_PEAKS: usize = 8;
const MAX_HOLDERS: usize = 3;
const MAX_HOLDERS_AT_FAILURE: usize = 5;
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
    let mut open = report.findings.iter().filter(|finding| finding.is_open());
    let is_offered = open.any(|finding| keepers::command_for_finding(finding, report).is_some());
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
        if options.all || !is_shown(&failure.stack, report) {
            stack::write(&failure.stack, 7, options.all, page)?;
        }
        if !failure.holders.is_empty() {
            page.line(3, &format!("The program held {} then:", bytes(failure.live_bytes)))?;
            write_holders(&failure.holders, failure.live_bytes, MAX_HOLDERS_AT_FAILURE, options, page)?;
            keepers::write_collector_note(failure.collector_note.as_deref(), 3, page)?;
            if failure.fatal && !is_offered {
                keepers::offer(keepers::command(&failure.holders[0].stack, process), 3, page)?;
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

/// The line that filled the memory is often the one that finds it full.
fn is_shown(stack: &[Frame], report: &Report) -> bool {
    let site = site_key(from_culprit(stack));
    findings::groups(report).first().is_some_and(|group| site_key(from_culprit(&group[0].stack)) == site)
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
        write_holders(&device.peak_holders, device.peak_bytes, MAX_HOLDERS, options, page)?;
        keepers::write_collector_note(device.collector_note.as_deref(), 3, page)?;
    }
    Ok(())
}

/// A fatal failure tells of the holders that matter, and leaks that make up the peak have told of it.
fn is_peak_telling(report: &Report, process: &ProcessSummary, device: &DeviceSummary) -> bool {
    let is_fatal = |failure: &OutOfMemory| failure.fatal && failure.device == Some(device.device);
    let leaks = report.findings.iter().filter(|finding| finding.is_open() && finding.is_lost());
    let leaks = leaks.filter(|finding| finding.devices == [device.device]);
    let is_leaked = report.processes.len() == 1 && Sum::of(leaks).bytes >= device.peak_bytes / 10 * 9;
    device.collector_note.is_some()
        || report.gate.max_peak.is_some()
        || device.peak_bytes >= TELLING_BYTES && !is_leaked && !process.out_of_memory.iter().any(is_fatal)
}

fn owner(report: &Report, process: &ProcessSummary) -> String {
    if report.processes.len() > 1 { format!(" in {}", process.label()) } else { String::new() }
}

fn write_holders(
    holders: &[Holding],
    total: u64,
    limit: usize,
    options: &TextOptions,
    page: &mut Page,
) -> io::Result<()> {
    let lines = Lines::of_program(holders);
    let lines = if options.all { lines.first(MAX_HOLDERS_OF_ALL) } else { lines.telling().first(limit) };
    for line in &lines.0 {
        let held = counted(line.count, line.noun);
        page.line(3, &format!("{:>10}  {held} from {}", bytes(line.bytes), site_name(line.stack)))?;
        keepers::write(&line.keepers, 15, page)?;
    }
    let rest = lines.rest_of(total);
    if rest > 0 && !lines.0.is_empty() {
        page.styled(3, &[(FAINT, &format!("{:>10}  from other sites", bytes(rest)))])?;
    }
    Ok(())
}
