//! The first line of a finding: its type, its culprit, and its `id`.

use std::{io, slice};

use hipleak_report::{Finding, Frame, from_culprit, id_frames};
use rustc_hash::FxHashMap;

use super::findings::{Group, fails, total_size};
use super::page::{BAD, DOUBTFUL, FAINT, Page, STRONG};
use super::{counted, site_name};

/// Where a program has one allocator, all its findings have one first frame. So this counts how
/// many share each first frame and each run of its callers.
#[derive(Default)]
pub struct Headings(FxHashMap<String, usize>);

impl Headings {
    pub fn among(groups: &[Group]) -> Headings {
        let mut headings = Headings::default();
        for (path, _) in groups.iter().flat_map(|group| paths(group[0])) {
            *headings.0.entry(path).or_default() += 1;
        }
        headings
    }

    pub fn write(&self, label: &str, group: &[&Finding], page: &mut Page) -> io::Result<()> {
        let first = group[0];
        let mut title = format!(" in {}", site_name(&first.stack));
        title.extend(
            self.telling_caller(first).map(|frame| format!(", via {}", site_name(slice::from_ref(frame)))),
        );
        if group.len() > 1 {
            let size = total_size(group).map(|size| format!(", {size}")).unwrap_or_default();
            title += &format!(" ({}{size})", counted(group.len() as u64, "site"));
        }
        let (style, effect) = if fails(group) { (BAD, "") } else { (DOUBTFUL, ", does not fail") };
        let (start, id) = (format!("{label}{}", first.finding_type), format!("  [id {}{effect}]", first.id));
        page.styled(0, &[(style, &start), (STRONG, &title), (FAINT, &id)])
    }

    /// The outermost caller that sets it apart from another finding.
    fn telling_caller<'a>(&self, finding: &'a Finding) -> Option<&'a Frame> {
        let paths = paths(finding);
        let parting = paths.windows(2).rfind(|pair| self.0.get(&pair[1].0) < self.0.get(&pair[0].0));
        parting.map(|pair| pair[1].1)
    }
}

/// For each frame of the `id`, a key that stands for the frames up to it.
fn paths(finding: &Finding) -> Vec<(String, &Frame)> {
    let frames = id_frames(from_culprit(&finding.stack)).into_iter();
    let extend = |path: &mut String, (name, frame)| {
        *path += &format!("\n{name}");
        Some((path.clone(), frame))
    };
    frames.scan(site_name(&finding.stack), extend).collect()
}
