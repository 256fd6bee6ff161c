//! A rule for each finding that is not yet suppressed or accepted.

use std::collections::BTreeSet;
use std::io::{self, Write};

use hipleak_analysis::gate::suppressions::narrow_rule;
use hipleak_report::wording::{escape, site_name};
use hipleak_report::{Report, culprit_frame};

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# Rules for hipleak --suppressions. \"A <= B\" matches A where B calls it directly.")?;
    let mut written = BTreeSet::new();
    for finding in
        report.findings.iter().filter(|finding| finding.is_open()).flat_map(|finding| finding.leaves())
    {
        let rule = narrow_rule(finding);
        if written.insert(rule.clone()) {
            let site = site_name(&finding.stack);
            writeln!(out, "\n# {} of {} in {}", finding.finding_type, finding.kind, escape(&site))?;
            if culprit_frame(&finding.stack).is_some_and(|frame| frame.function.is_none()) {
                writeln!(out, "# The function has no name, so this rule may not outlast a rebuild.")?;
            }
            writeln!(out, "{rule}")?;
        }
    }
    Ok(())
}
