//! What the timeline formats show of one process: each handle's life, and counters over time.
//!
//! Times count from the recording's start, until [`Lifetimes::boot_ns`] puts them on the profilers' clock.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result};
use hipleak_recording::kind::Kind;
use hipleak_recording::layout::Tag;
use hipleak_recording::{
    HandleId, HandleRecord, Location, MAX_TRACE_EVENTS, Place, Recording, ScopeId, Table, TraceRecord,
    chunks, read_header, read_trace,
};
use hipleak_report::wording::{frame_name, number, site_name};
use hipleak_report::{Accounting, Frame, ProcessSummary, Stack};
use hipleak_symbols::Stacks;

use crate::Analysis;

pub struct Lifetimes<'a> {
    pub process: &'a ProcessSummary,
    pub recording: &'a Recording,
    pub coverage: Coverage,
    /// In the order of creation. Blocks stand for their segments.
    pub lives: Vec<Life>,
    segments: Vec<Life>,
    pub calls: BTreeMap<Place, CallInWords>,
    pub end_ns: u64,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Coverage {
    Everything,
    /// The log stopped before the process did.
    CutShort,
    /// There is no log, only the table of what was live.
    Survivors,
}

/// A call of the program's, in words.
pub struct CallInWords {
    pub name: String,
    /// As in `upload at texture.cpp:41`.
    pub site: String,
    /// One frame a line, innermost first.
    pub stack: String,
}

pub struct Life {
    pub id: HandleId,
    pub kind: Kind,
    is_segment: bool,

    pub device: Option<u32>,
    pub address: u64,
    pub bytes: u64,
    /// The handle that it holds.
    pub parent: Option<HandleId>,
    /// The number of the pool that it came from, or that it is.
    pub pool: Option<u64>,
    pub scope: ScopeId,
    pub created_by: Place,
    pub created: Moment,
    pub fate: Fate,
    pub ended_by: Option<Place>,
    pub ended: Option<Moment>,
    /// When its memory went back.
    pub freed: Option<Moment>,
}

#[derive(Clone, Copy)]
pub struct Moment {
    pub time_ns: u64,
    /// The main thread stands in for an unknown one.
    pub thread: u32,
}

#[derive(Clone, Copy)]
pub enum Fate {
    Released,
    Reset,
    NeverReleased,
    /// The recording, or its log, stops before the process does.
    StillLive,
}

pub struct Counter {
    pub name: String,
    pub is_bytes: bool,
    /// Times and values.
    pub samples: Vec<(u64, u64)>,
}

/// The recording of each of the report's processes.
pub fn recordings(analysis: &Analysis) -> Result<Vec<Location>> {
    let locations: Option<_> = analysis.recordings.iter().cloned().collect();
    locations.context("this format needs recordings, since a JSON report does not hold each handle's life")
}

/// Visits the processes in turn, so that only one log is in memory at a time.
pub fn for_each(analysis: &mut Analysis, mut visit: impl FnMut(&Lifetimes) -> Result<()>) -> Result<()> {
    for (process, location) in analysis.report.processes.iter().zip(recordings(analysis)?) {
        let trace = read_trace(&location.source()?)
            .with_context(|| format!("cannot read {}", location.path.display()))?;
        let recording = location.open()?;
        visit(&Lifetimes::new(process, &recording, trace, analysis.symbolizer.stacks(&recording)))?;
    }
    Ok(())
}

/// What the user should know about a timeline of these recordings, as a sentence.
pub fn caveat(analysis: &Analysis) -> Option<&'static str> {
    let is_untraced = |location: Location| {
        let Ok(source) = location.source() else { return false };
        let made_handles = read_header(&source).is_ok_and(|header| header.last_id != HandleId::NONE);
        let mut chunks = chunks(&source).map_while(Result::ok);
        made_handles && !chunks.any(|chunk| chunk.tag == Some(Tag::Trace))
    };
    recordings(analysis).ok()?.into_iter().any(is_untraced).then_some(WITHOUT_TRACE)
}

const WITHOUT_TRACE: &str = "recorded without --trace, so the timeline has only the handles that were live \
                             at the end, and a coarse history of each device";

impl<'a> Lifetimes<'a> {
    fn new(
        process: &'a ProcessSummary,
        recording: &'a Recording,
        trace: Table<TraceRecord>,
        mut stacks: Stacks,
    ) -> Lifetimes<'a> {
        let last = trace.records().last().copied();
        let coverage = match last {
            Some(last) if last.has(TraceRecord::LAST) => Coverage::CutShort,
            None if recording.header.last_id != HandleId::NONE => Coverage::Survivors,
            _ => Coverage::Everything,
        };
        let saw_the_end = recording.shows_every_release() && coverage != Coverage::CutShort;
        let open = if saw_the_end { Fate::NeverReleased } else { Fate::StillLive };
        let lives = match coverage {
            Coverage::Survivors => survivors(recording, open),
            _ => replay(recording, &trace, open),
        };
        let newest_ns =
            lives.iter().map(|life| life.created.time_ns).chain(last.map(|last| last.time_ns)).max();
        let recorded_ns = if coverage == Coverage::CutShort { 0 } else { recording.header.updated_ns };
        let (segments, lives): (Vec<_>, Vec<_>) = lives.into_iter().partition(|life| life.is_segment);
        let mut calls = BTreeMap::new();
        for place in lives.iter().flat_map(|life| [Some(life.created_by), life.ended_by]).flatten() {
            calls
                .entry(place)
                .or_insert_with(|| CallInWords::new(stacks.call(place), stacks.get(place.stack())));
        }
        // The header's clock is coarse, and may be behind the last event's.
        let end_ns = recorded_ns.max(newest_ns.unwrap_or(0).saturating_add(1));
        Lifetimes { process, recording, coverage, lives, segments, calls, end_ns }
    }

    /// On `CLOCK_BOOTTIME`.
    pub fn boot_ns(&self, time_ns: u64) -> i64 {
        self.recording.header.started_boot_ns.saturating_add(time_ns).try_into().unwrap_or(i64::MAX)
    }

    /// What the timeline holds, as a sentence.
    pub fn describe_coverage(&self) -> String {
        let handles = match self.coverage {
            Coverage::Everything => "every handle's life is here".to_owned(),
            Coverage::CutShort => format!(
                "the trace stops early, since it ran out of room or reached its limit of {} events",
                number(MAX_TRACE_EVENTS as u64)
            ),
            Coverage::Survivors => WITHOUT_TRACE.to_owned(),
        };
        match self.recording.scratch_events().first() {
            Some(first) if first.number > 1 => format!("{handles}; only the latest scratch events are kept"),
            _ => handles,
        }
    }

    pub fn scope(&self, life: &Life) -> Option<&str> {
        self.recording.scopes.get(&life.scope).map(String::as_str)
    }

    /// Live bytes by device, kind and pool, live handles by kind, and what the driver held.
    pub fn counters(&self) -> Vec<Counter> {
        #[derive(PartialEq, Eq, PartialOrd, Ord)]
        enum Subject {
            Device(u32),
            Reserved(u32),
            Bytes(Kind),
            Pool(u64),
            Handles(Kind),
        }
        let is_partial = self.coverage == Coverage::Survivors;
        let mut changes = BTreeMap::<Subject, Vec<(u64, i128)>>::new();
        for life in self.lives.iter().chain(&self.segments) {
            let mut add = |subject, amount: u64, until: Option<Moment>| {
                let changes = changes.entry(subject).or_default();
                changes.push((life.created.time_ns, amount.into()));
                changes.extend(until.map(|until| (until.time_ns, -i128::from(amount))));
            };
            if life.is_segment {
                if let Some(device) = life.device.filter(|_| life.kind.occupies_device()) {
                    add(Subject::Reserved(device), life.bytes, life.freed);
                }
                continue;
            }
            add(Subject::Handles(life.kind), 1, life.ended);
            let device = life.device.filter(|_| life.kind.occupies_device() && !is_partial);
            let subjects =
                [device.map(Subject::Device), Some(Subject::Bytes(life.kind)), life.pool.map(Subject::Pool)];
            for subject in subjects.into_iter().flatten().filter(|_| life.bytes > 0) {
                add(subject, life.bytes, life.freed);
            }
        }
        let note = if is_partial { ", of those live at the end" } else { "" };
        let exact = changes.into_iter().map(|(subject, changes)| Counter {
            name: match subject {
                Subject::Device(device) => format!("Live bytes on device {device}"),
                Subject::Reserved(device) => {
                    format!("Bytes that allocators reserved on device {device}{note}")
                }
                Subject::Bytes(kind) => format!("Live bytes of kind {kind}{note}"),
                Subject::Pool(pool) => format!("Live bytes in pool {pool}{note}"),
                Subject::Handles(kind) => format!("Live handles of kind {kind}{note}"),
            },
            is_bytes: !matches!(subject, Subject::Handles(_)),
            samples: running_total(changes),
        });
        self.coarse_counters().into_iter().chain(exact).collect()
    }

    /// From the bounded history, which every recording has.
    fn coarse_counters(&self) -> Vec<Counter> {
        let mut counters = Vec::new();
        for device in &self.process.devices {
            let mut add = |name: &str, samples| {
                counters.push(Counter {
                    name: format!("{name} on device {}", device.device),
                    is_bytes: true,
                    samples,
                })
            };
            let history = device.timeline.clone().unwrap_or_default();
            let samples = |steps: &[u64], (peak_ns, peak): (u64, u64), last: u64| {
                let end =
                    |bucket: u64| history.start_ns.saturating_add(history.bucket_ns.saturating_mul(bucket));
                let steps = (1..).map(end).zip(steps.iter().copied());
                let mut samples: Vec<_> = steps.take_while(|&(time_ns, _)| time_ns < self.end_ns).collect();
                let peak_ns = peak_ns.min(self.end_ns - 1);
                samples.insert(samples.partition_point(|&(time_ns, _)| time_ns <= peak_ns), (peak_ns, peak));
                samples.push((self.end_ns, last));
                samples
            };
            if self.coverage == Coverage::Survivors {
                add(
                    "Live bytes",
                    samples(&history.bytes, (device.peak_ns, device.peak_bytes), device.live_bytes),
                );
            }
            if let Some(Accounting { peak, end, .. }) = &device.accounting
                && self.coverage != Coverage::CutShort
            {
                let steps = history.driver_bytes.as_deref().unwrap_or_default();
                add("Driver's bytes", samples(steps, (peak.time_ns, peak.driver_bytes), end.driver_bytes));
            }
        }
        counters
    }
}

fn running_total(mut changes: Vec<(u64, i128)>) -> Vec<(u64, u64)> {
    changes.sort_unstable();
    let mut total = 0;
    let sample = |moment: &[(u64, i128)]| {
        total += moment.iter().map(|(_, change)| change).sum::<i128>();
        (moment[0].0, total.clamp(0, u64::MAX.into()) as u64)
    };
    changes.chunk_by(|one, other| one.0 == other.0).map(sample).collect()
}

fn replay(recording: &Recording, trace: &Table<TraceRecord>, open: Fate) -> Vec<Life> {
    let (mut lives, mut unfreed) = (Vec::<Life>::new(), HashMap::new());
    let mut now_ns = 0;
    for event in trace.records() {
        // A damaged file's times may go back, and no life may end before it starts.
        now_ns = event.time_ns.max(now_ns);
        let moment = Moment { time_ns: now_ns, thread: event.thread };
        if event.has(TraceRecord::CREATED) {
            if let Some(life) = Life::new(recording, event, moment, open) {
                unfreed.insert(event.id, lives.len());
                lives.push(life);
            }
            continue;
        }
        let Some(life) = unfreed.get(&event.id).map(|&position| &mut lives[position]) else { continue };
        life.is_segment |= event.has(TraceRecord::CARVED);
        if event.has(TraceRecord::ENDED) {
            life.fate = if event.has(TraceRecord::RESET) { Fate::Reset } else { Fate::Released };
            (life.ended, life.ended_by) = (Some(moment), event.released.known());
        }
        if event.has(TraceRecord::FREED) {
            life.freed = Some(moment);
            unfreed.remove(&event.id);
        }
    }
    lives
}

/// The table does not say when a handle in it ended, so only those that have not are here, and
/// released ones whose memory is still pinned.
fn survivors(recording: &Recording, open: Fate) -> Vec<Life> {
    let life = |record: &HandleRecord| {
        let is_released = record.has(HandleRecord::RELEASED);
        if !record.is_counted() {
            return None;
        }
        let pool = recording.pools.follow(record.pool);
        let creation = TraceRecord {
            id: record.id,
            handle: record.handle,
            bytes: record.bytes,
            parent: recording.parent(record).map_or(HandleId::NONE, |parent| parent.id),
            pool: pool.map_or(0, |pool| pool.number),
            site: record.site,
            ..TraceRecord::default()
        };
        let created = Moment { time_ns: record.created_ns, thread: recording.process.pid };
        let life = Life::new(recording, &creation, created, if is_released { Fate::Released } else { open })?;
        Some(Life { ended_by: record.released.known().filter(|_| is_released), ..life })
    };
    let mut lives: Vec<_> = recording.handles.records().filter_map(life).collect();
    lives.sort_unstable_by_key(|life| (life.created.time_ns, life.id));
    lives
}

impl Life {
    /// None where the site is missing, or of a later release's kind.
    fn new(recording: &Recording, creation: &TraceRecord, created: Moment, fate: Fate) -> Option<Life> {
        let site = recording.sites.get(creation.site)?;
        Some(Life {
            id: creation.id,
            kind: site.kind()?,
            is_segment: site.is_segment(),
            device: site.device(),
            address: creation.handle,
            bytes: creation.bytes,
            parent: Some(creation.parent).filter(|&id| id != HandleId::NONE),
            pool: Some(creation.pool).filter(|&number| number != 0),
            scope: site.scope,
            created_by: site.place,
            created,
            fate,
            ended_by: None,
            ended: None,
            freed: None,
        })
    }
}

impl Fate {
    pub fn name(self) -> &'static str {
        match self {
            Fate::Released => "released",
            Fate::Reset => "reset",
            Fate::NeverReleased => "never released",
            Fate::StillLive => "still live",
        }
    }
}

impl CallInWords {
    fn new(name: Option<String>, stack: Stack) -> CallInWords {
        let line = |frame: &Frame| match (&frame.file, frame.line) {
            (Some(file), Some(line)) => format!("{} at {file}:{line}", frame_name(frame)),
            _ => frame_name(frame),
        };
        CallInWords {
            name: name.unwrap_or_else(|| "an unknown call".to_owned()),
            site: site_name(&stack),
            stack: stack.iter().map(line).collect::<Vec<_>>().join("\n"),
        }
    }
}
