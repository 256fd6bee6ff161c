//! One search: which handles it asks about, and the note that it leaves.

use std::fmt::Write;
use std::time::Duration;

use hipleak_recording::keepers::{Keeper, Occasion, Root, Search, SiteKeeper};
use hipleak_recording::kind::Kind;
use hipleak_recording::secrets::scrub_text;
use hipleak_recording::{Note, Tracked};
use hipleak_tracker::LiveHandle;
use rustc_hash::FxHashMap;

use super::interpreter::Gil;
use crate::session::Session;
use crate::session::thread::THREAD;

/// Of the processor's time, so that a busy machine gives the same answer.
pub const TIME_LIMIT: Duration = Duration::from_secs(5);
/// Of more, an even sample is asked about.
const MAX_HANDLES: usize = 100_000;

#[derive(Clone, Copy, Debug)]
pub enum Request {
    /// That site has climbed to so many handles. Others that are nearly as far are looked at with it.
    Climb {
        site: u32,
        count: u64,
    },
    OutOfMemory,
    /// The handles made between two marks.
    Check {
        since: u64,
        until: u64,
    },
    Exit,
}

impl Request {
    fn occasion(self) -> Occasion {
        match self {
            Request::Climb { .. } => Occasion::Climb,
            Request::OutOfMemory => Occasion::OutOfMemory,
            Request::Check { .. } => Occasion::Check,
            Request::Exit => Occasion::Exit,
        }
    }
}

fn guarded<T>(session: &Session, work: impl FnOnce() -> Tracked<T>) -> Option<T> {
    THREAD.with(|thread| session.guarded(thread, work))
}

/// Returns how many handles each site that it looked at had.
pub fn run(session: &Session, gil: &Gil, request: Request) -> Result<FxHashMap<u32, u64>, String> {
    let failure = session.tracker.latest_failure();
    let sites = wanted(guarded(session, || Ok(session.tracker.live_handles())).unwrap_or_default(), request);
    let (mut question, mut counts) = (String::new(), FxHashMap::default());
    let stride = sites.values().map(Vec::len).sum::<usize>().div_ceil(MAX_HANDLES).max(1);
    for (&site, handles) in &sites {
        counts.insert(site, handles.len() as u64);
        // One that is still being made has no owner yet.
        let is_climb = matches!(request, Request::Climb { .. }) && handles.len() > 1;
        for handle in handles[..handles.len() - usize::from(is_climb)].iter().step_by(stride) {
            let _ = writeln!(question, "{site} {} {}", handle.value, handle.bytes);
        }
    }
    let answer =
        if sites.is_empty() { String::new() } else { gil.search(&question, TIME_LIMIT.as_secs_f64())? };
    let mut keepers: Vec<_> = answer.lines().filter_map(parse).collect();
    // Python was never expected to hold what a native library has made.
    keepers.retain(|row| {
        row.keeper.has_path() || sites.get(&row.site).is_some_and(|handles| is_block(&handles[0]))
    });
    let search = Search { occasion: request.occasion(), failure, keepers };
    guarded(session, || session.journal.note(&Note::Search(search)));
    Ok(counts)
}

fn is_block(handle: &LiveHandle) -> bool {
    handle.kind == Kind::Block
}

/// By site, oldest first.
fn wanted(mut handles: Vec<LiveHandle>, request: Request) -> FxHashMap<u32, Vec<LiveHandle>> {
    handles.retain(|handle| {
        is_block(handle)
            || matches!(handle.kind, Kind::Device | Kind::Managed | Kind::Pinned | Kind::Stream | Kind::Event)
    });
    if let Request::Check { since, until } = request {
        handles.retain(|handle| since < handle.id && handle.id <= until);
    }
    handles.sort_unstable_by_key(|handle| handle.id);
    let mut sites = FxHashMap::<u32, Vec<LiveHandle>>::default();
    handles.into_iter().for_each(|handle| sites.entry(handle.site).or_default().push(handle));
    if let Request::Climb { site, count } = request {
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
    Some(SiteKeeper { site: site.parse().ok()?, keeper: Keeper { root, path, name, count, bytes, summary } })
}
