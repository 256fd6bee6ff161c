//! The commands, tests, ranks and hosts in which the findings of one `id` occurred.

use std::collections::{BTreeMap, BTreeSet};
use std::io;

use hipleak_report::{Finding, ProcessSummary, Report, TestShare};

use super::page::{PLAIN, Page};
use super::{command_line, counted};

const MAX_NAMED: usize = 5;
const MAX_NAME_LENGTH: usize = 160;

pub fn write(
    group: &[&Finding],
    report: &Report,
    indent: usize,
    all: bool,
    page: &mut Page,
) -> io::Result<()> {
    let numbers: BTreeSet<_> =
        group.iter().flat_map(|finding| &finding.occurrences).map(|occurrence| occurrence.process).collect();
    let processes: Vec<&ProcessSummary> =
        numbers.iter().filter_map(|&number| report.processes.get(number)).collect();
    let mut list = |label: &str, names: BTreeSet<String>| write_list(label, &names, indent, all, page);
    if report.processes.len() > 1 {
        let share =
            format!("In {} of {}: ", processes.len(), counted(report.processes.len() as u64, "process"));
        list(&share, processes.iter().map(|process| command_line(&process.command)).collect())?;
    }
    let cases = || group.iter().flat_map(|finding| &finding.tests);
    let named: BTreeSet<_> = cases().map(|case| &case.name).collect();
    let tests =
        processes.iter().filter_map(|process| process.test.clone()).filter(|test| !named.contains(test));
    // Why an ending matters is said for the first case that has it.
    let mut explained = BTreeSet::new();
    let label = |((name, mishap), case): ((_, Option<_>), &TestShare)| match mishap {
        Some(mishap) if !explained.insert(mishap) => format!("{name} ({mishap})"),
        _ => case.label(),
    };
    let cases: BTreeMap<_, _> = cases().map(|case| ((&case.name, case.mishap()), case)).collect();
    list("Tests: ", tests.chain(cases.into_iter().map(label)).collect())?;
    let ranks: BTreeSet<_> = processes.iter().filter_map(|process| process.rank).collect();
    if !ranks.is_empty() {
        page.paragraph(indent, (PLAIN, "Ranks: "), &ranges(&ranks))?;
        let hosts: BTreeSet<_> = processes.iter().map(|process| process.host.clone()).collect();
        write_list("Hosts: ", &hosts, indent, all, page)?;
    }
    Ok(())
}

fn write_list(
    label: &str,
    names: &BTreeSet<String>,
    indent: usize,
    all: bool,
    page: &mut Page,
) -> io::Result<()> {
    let shown = if all || names.len() <= MAX_NAMED + 1 { names.len() } else { MAX_NAMED };
    let mut margin = label.to_owned();
    for name in names.iter().take(shown) {
        let cut = name.char_indices().nth(MAX_NAME_LENGTH).filter(|_| !all);
        let name = cut.map_or_else(|| name.clone(), |(end, _)| format!("{}…", &name[..end]));
        page.line(indent, &format!("{margin}{name}"))?;
        margin = " ".repeat(label.len());
    }
    match names.len() - shown {
        0 => Ok(()),
        more => page.line(indent, &format!("{margin}… and {more} more")),
    }
}

/// As in `0-3, 8`.
fn ranges(numbers: &BTreeSet<u32>) -> String {
    let numbers: Vec<_> = numbers.iter().copied().collect();
    let runs = numbers.chunk_by(|&low, &high| high - low == 1).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(", ")
}
