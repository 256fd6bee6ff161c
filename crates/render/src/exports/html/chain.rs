//! What holds what in one finding, from the outermost holder to the memory.

use hipleak_analysis::classify::wording::noun;
use hipleak_recording::kind::Kind;
use hipleak_report::wording::{bytes, counted, listed};
use hipleak_report::{Finding, FindingType, Role};
use serde::Serialize;

use super::stacks::{Site, StackTable};

#[derive(Default, Serialize)]
pub struct Link {
    state: &'static str,
    label: &'static str,
    title: String,
    /// How many live handles it stands for.
    count: u64,
    events: Vec<(&'static str, Site)>,
    /// What it does to the next link.
    verb: &'static str,
}

/// None for handles on their own.
pub fn of<'a>(finding: &'a Finding, stacks: &mut StackTable<'a>) -> Option<Vec<Link>> {
    if !finding.is_lost() || finding.parent_kind.is_none() && finding.children.is_empty() {
        return None;
    }
    let made = stacks.site(finding.call.as_deref(), &finding.stack);
    let mut event = |name, role| {
        let related = finding.related.iter().find(|related| related.role == role)?;
        Some((name, stacks.site(related.call.as_deref(), &related.stack)))
    };
    let is_shared = finding.kind == Kind::Ipc
        || finding.kind == Kind::VmmHandle && finding.finding_type == FindingType::Dangling;
    let label = match finding.finding_type {
        FindingType::Held => "still live",
        _ if is_shared => "kept open",
        _ => "never released",
    };
    // A pool has no memory of its own, so a block that outlives one pins nothing.
    let pins = finding.bytes > 0 && finding.parent_kind.is_some_and(Kind::occupies_device);
    let children = finding.children.values().max().map(|&count| Link {
        state: "live",
        label,
        title: listed(finding.children.iter().map(|(&kind, &count)| counted(count, noun(kind)))),
        count,
        events: event("made", Role::ChildCreated).into_iter().collect(),
        verb: "made from",
    });
    let handles = Link {
        state: "live",
        label,
        title: counted(finding.count, noun(finding.kind)),
        count: finding.count,
        events: vec![("made", made)],
        verb: match finding.parent_kind {
            Some(_) if pins => "pins",
            Some(_) => "outlives",
            None => "holds",
        },
    };
    let parent = finding.parent_kind.map(|kind| {
        let events = [event("made", Role::ParentCreated), event("released", Role::ParentReleased)];
        Link {
            state: "released",
            label: "released",
            title: format!(
                "{} {}{}",
                if finding.count == 1 { "its" } else { "their" },
                noun(kind),
                if is_shared { ", in another process" } else { "" }
            ),
            count: 0,
            events: events.into_iter().flatten().collect(),
            verb: "keeps",
        }
    });
    let memory = (pins || finding.bytes > 0 && parent.is_none()).then(|| Link {
        state: "memory",
        label: "not given back",
        title: bytes(finding.bytes),
        ..Link::default()
    });
    Some([children, Some(handles), parent, memory].into_iter().flatten().collect())
}
