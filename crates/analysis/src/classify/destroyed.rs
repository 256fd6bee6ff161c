//! What a library kept although the program destroyed its object. To ask for that call would mislead.

use hipleak_recording::StackId;
use hipleak_report::{FindingType, Frame, site_key};
use rustc_hash::FxHashSet;

use super::Case;
use crate::library_entry::{Entries, Entry};

/// It names every stack of the recording.
const MAX_STACKS: usize = 5_000;

pub fn find(case: &mut Case) {
    let (recording, mut entries) = (case.recording, Entries::default());
    let mut known = |stack: &[Frame]| entries.of(stack).filter(|entry| entry.known.is_some());
    let leaks = case.findings.iter_mut().filter(|finding| finding.finding_type == FindingType::Leak);
    let mut leaks: Vec<_> = leaks.filter_map(|finding| Some((known(&finding.stack)?, finding))).collect();
    if leaks.is_empty() || recording.stacks.len() > MAX_STACKS {
        return;
    }
    let inside = |stack: &[Frame], entry: Entry| site_key(&stack[..=entry.depth]);
    let caller = |stack: &[Frame], entry: Entry| site_key(&stack[entry.depth + 1..]);
    let (mut sometimes_released, mut emptied) = (FxHashSet::default(), Vec::new());
    for site in recording.sites.records().filter(|site| site.created > site.live.count) {
        let stack = case.stacks.get(site.place.stack());
        let Some(entry) = known(&stack) else { continue };
        sometimes_released.insert(inside(&stack, entry));
        emptied.extend((entry.creates() && site.live.count == 0).then(|| (entry, caller(&stack, entry))));
    }
    let ids: Vec<StackId> = recording.stacks.keys().copied().filter(|_| !emptied.is_empty()).collect();
    let stacks: Vec<_> = ids.into_iter().map(|id| case.stacks.get(id)).collect();
    // A library may destroy objects of its own, as cuFFT does while it makes a plan.
    let calls = stacks.iter().flat_map(|stack| stack.windows(2));
    let from_outside = calls.filter(|pair| !pair[0].library || pair[0].module != pair[1].module);
    let called: FxHashSet<_> =
        from_outside.filter_map(|pair| Some(pair[0].function.as_deref()?.trim_end_matches("_v2"))).collect();

    leaks.sort_by_key(|(entry, _)| !entry.creates());
    let mut forgotten: Vec<Entry> = Vec::new();
    for (entry, finding) in leaks {
        let Some(known) = entry.known else { continue };
        let is_its_object = |&(other, at): &(Entry, u64)| {
            entry.is_for_same_kind(other) && (!known.creates || at == caller(&finding.stack, entry))
        };
        finding.outlives_object = called.contains(&*known.object.destroy)
            && !sometimes_released.contains(&inside(&finding.stack, entry))
            && emptied.iter().any(is_its_object)
            && (known.creates || !forgotten.iter().any(|&other| entry.is_for_same_kind(other)));
        if !finding.outlives_object {
            forgotten.extend(known.creates.then_some(entry));
        } else if finding.stack[entry.depth].library {
            finding.advice = Some(format!(
                "{} kept this although you called {}, so it is the library's own leak or cache. Tell its makers; \
                 until then, --format suppressions writes a rule for it.",
                known.library.name_in(finding),
                known.object.destroy
            ));
        }
    }
}
