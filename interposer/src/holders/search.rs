//! One search: which handles it asks about, and the note that it leaves.

use std::fmt::Write;
use std::time::Duration;

use hipleak_recording::keepers::{Keeper, Occasion, Root, Search, SiteKeeper};
use hipleak_recording::kind::Kind;
use hipleak_recording::secrets::scrub_text;
use hipleak_recording::{Check, Note, SiteSlot, Tracked};
use hipleak_tracker::LiveHandle;
use rustc_hash::{FxHashMap, FxHashSet};

use super::interpreter::Gil;
use crate::session::Session;
use crate::session::thread::THREAD;

/// Of the processor's time, so that a busy machine gives the same answer.
pub const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Of more, an even sample is asked about.
const MAX_HANDLES: usize = 20_000;
const MIN_SAMPLE: usize = 64;

pub enum Request {
    /// That site has climbed to so many handles. Others that are nearly as far are looked at with it.
    Climb {
        site: SiteSlot,
        count: u64,
    },
    OutOfMemory,
    Check(Check),
    Exit,
}

impl Request {
    fn occasion(&self) -> Occasion {
        match self {
            Request::Climb { .. } => Occasion::Climb,
            Request::OutOfMemory => Occasion::OutOfMemory,
            Request::Check(_) => Occasion::Check,
            Request::Exit => Occasion::Exit,
        }
    }
}

fn guarded<T>(session: &Session, work: impl FnOnce() -> Tracked<T>) -> Option<T> {
    THREAD.with(|thread| session.guarded(thread, work))
}

/// Returns how many handles each site had that needs no further search for now.
pub fn run(session: &Session, gil: &Gil, request: &Request) -> Result<FxHashMap<SiteSlot, u64>, String> {
    let live = || guarded(session, || Ok(session.tracker.live_handles())).unwrap_or_default();
    let (failure, sites) = (session.tracker.latest_failure(), wanted(live(), request));
    let focus = if let Request::Climb { site, .. } = *request { Some(site) } else { None };
    let stride = |handles: &[LiveHandle]| handles.len().div_ceil((MAX_HANDLES / sites.len()).max(MIN_SAMPLE));
    let mut question = String::new();
    for (site, handles) in &sites {
        // One that is still being made has no owner yet.
        let made = handles.len() - usize::from(focus.is_some() && handles.len() > 1);
        for handle in handles[..made].iter().step_by(stride(handles)) {
            let _ = writeln!(question, "{} {} {}", site.number(), handle.value, handle.bytes);
        }
    }
    let answer = if sites.is_empty() {
        String::new()
    } else {
        gil.search(&question, focus.map(SiteSlot::number), TIME_LIMIT.as_secs_f64())?
    };
    let still_live: FxHashSet<_> = live().into_iter().map(|handle| handle.id).collect();
    let checked = |mut row: SiteKeeper| {
        let handles = sites.get(&row.site)?;
        let is_true = match row.keeper.root {
            // Python was never expected to hold what a native library has made.
            Root::Nothing | Root::Unknown if !is_block(&handles[0]) => false,
            // Another thread may have had a turn, and dropped them.
            Root::Nothing => handles.iter().all(|handle| still_live.contains(&handle.id)),
            Root::Unknown => focus.is_none(),
            _ => true,
        };
        row.keeper.count *= stride(handles) as u64;
        row.keeper.bytes *= stride(handles) as u64;
        is_true.then_some(row)
    };
    let keepers: Vec<_> = answer.lines().filter_map(parse).filter_map(checked).collect();
    let done = keepers.iter().map(|row| row.site).chain(focus);
    let counts = done.filter_map(|site| Some((site, sites.get(&site)?.len() as u64))).collect();
    let search = Search { occasion: request.occasion(), failure, keepers };
    guarded(session, || session.journal.note(&Note::Search(search)));
    Ok(counts)
}

fn is_block(handle: &LiveHandle) -> bool {
    handle.kind == Kind::Block
}

/// By site, oldest first.
fn wanted(mut handles: Vec<LiveHandle>, request: &Request) -> FxHashMap<SiteSlot, Vec<LiveHandle>> {
    handles.retain(|handle| {
        is_block(handle)
            || matches!(handle.kind, Kind::Device | Kind::Managed | Kind::Pinned | Kind::Stream | Kind::Event)
    });
    if let Request::Check(check) = request {
        handles.retain(|handle| check.covers(handle.id) && !check.is_state(handle.value, handle.bytes));
    }
    handles.sort_unstable_by_key(|handle| handle.id);
    let mut sites = FxHashMap::<SiteSlot, Vec<LiveHandle>>::default();
    handles.into_iter().for_each(|handle| sites.entry(handle.site).or_default().push(handle));
    if let Request::Climb { site, count } = *request {
        // XLA has an event for each array, and no object owns those. Each would cost a whole search.
        sites.retain(|_, handles| !matches!(handles[0].kind, Kind::Stream | Kind::Event));
        if !sites.contains_key(&site) {
            sites.clear();
        }
        sites.retain(|&other, handles| other == site || handles.len() as u64 >= (count / 2).max(3));
    }
    sites
}

fn parse(line: &str) -> Option<SiteKeeper> {
    let [site, count, bytes, root, path, name, sentence] = Vec::from_iter(line.split('\t'))[..] else {
        return None;
    };
    let root = root.parse().ok()?;
    let summary = match root {
        Root::Nothing => {
            "nothing in Python. Native code keeps them, as a framework does its caches and workspaces".into()
        }
        Root::Unknown => format!("unknown. The search stopped at its limit of {} s", TIME_LIMIT.as_secs()),
        _ => scrub_text(sentence),
    };
    let (path, name, count, bytes) =
        (scrub_text(path), scrub_text(name), count.parse().ok()?, bytes.parse().ok()?);
    Some(SiteKeeper {
        site: SiteSlot::new(site.parse().ok()?),
        keeper: Keeper { root, path, name, count, bytes, summary },
    })
}
