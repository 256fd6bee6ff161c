//! A rule for each finding that is not yet suppressed or accepted.

use std::collections::BTreeSet;
use std::io::{self, Write};

use hipleak_analysis::gate::suppressions::narrow_rule;
use hipleak_report::Report;
use hipleak_report::wording::{escape, site_name};

pub fn write(report: &Report, out: &mut impl Write) -> io::Result<()> {
    writeln!(out, "# Rules for hipleak --suppressions. \"A <- B\" matches A where B is among its callers.")?;
    let mut written = BTreeSet::new();
    for finding in
        report.findings.iter().filter(|finding| finding.is_open()).flat_map(|finding| finding.leaves())
    {
        let rule = narrow_rule(finding);
        if written.insert(rule.clone()) {
            let site = site_name(&finding.stack);
            writeln!(out, "\n# {} of {} in {}", finding.finding_type, finding.kind, escape(&site))?;
            if finding.stack.iter().all(|frame| frame.function.is_none()) {
                writeln!(out, "# No function has a name here, so this rule is wider than the finding.")?;
            }
            writeln!(out, "{rule}")?;
        }
    }
    Ok(())
}
