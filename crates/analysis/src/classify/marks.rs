//! What the program said through `hipleak.h`: its marks, and what to ignore.

use hipleak_recording::MarkRecord;
use hipleak_report::Mark;
use hipleak_report::wording::{bytes, counted};

use super::Case;

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let mut marks: Vec<&MarkRecord> = recording.marks.records().collect();
    marks.sort_by_key(|mark| mark.number);
    let mark = |mark: &&MarkRecord| Mark {
        label: mark.label(),
        time_ns: mark.time_ns,
        ends_warmup: mark.ends_warm_up(),
    };
    case.process.marks = marks.iter().map(mark).collect();
    // A mark may follow the last change to the tables.
    case.process.duration_ns = marks.iter().map(|mark| mark.time_ns).fold(case.process.duration_ns, u64::max);
    mention_ignored(case);
}

fn mention_ignored(case: &mut Case) {
    let ignored = || case.recording.sites.records().filter(|site| site.is_ignored()).map(|site| site.live);
    let count = ignored().map(|live| live.count).fold(0, u64::saturating_add);
    let size = ignored().map(|live| live.bytes).fold(0, u64::saturating_add);
    if count > 0 {
        let (program, handles) = (case.process.program(), counted(count, "live handle"));
        case.remarks.push(format!("{program} asked hipleak to ignore {handles} ({})", bytes(size)));
    }
}
