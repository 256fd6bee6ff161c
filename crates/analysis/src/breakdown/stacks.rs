//! What each stack bears of a finding or of a peak, which is all that a flame graph is drawn from.

use hipleak_report::{DeviceSummary, Finding, Frame};

#[derive(Default)]
pub struct StackShare<'a> {
    pub call: Option<&'a str>,
    pub stack: &'a [Frame],
    pub count: u64,
    pub bytes: u64,
    /// It stands for all the sites that the report does not list.
    pub is_rest: bool,
}

impl<'a> StackShare<'a> {
    /// What the program still had at the end. A library's object has one for each part.
    pub fn lost(finding: &'a Finding) -> impl Iterator<Item = StackShare<'a>> {
        finding.leaves().iter().filter(|_| finding.is_lost()).map(|part| StackShare {
            call: part.call.as_deref(),
            stack: &part.stack,
            count: part.count,
            bytes: part.bytes,
            is_rest: false,
        })
    }

    /// Their bytes add up to the peak.
    pub fn at_peak(device: &'a DeviceSummary) -> impl Iterator<Item = StackShare<'a>> {
        let holders = device.peak_holders.iter();
        let rest = holders.clone().fold(device.peak_bytes, |rest, holder| rest.saturating_sub(holder.bytes));
        let listed = holders.map(|holder| StackShare {
            call: holder.call.as_deref(),
            stack: &holder.stack,
            count: holder.count,
            bytes: holder.bytes,
            is_rest: false,
        });
        listed.chain((rest > 0).then(|| StackShare { bytes: rest, is_rest: true, ..StackShare::default() }))
    }
}
