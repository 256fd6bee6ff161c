//! A native Perfetto trace: counters, a slice for each handle's life, and scratch memory.

mod proto;
mod sequence;

use std::cmp::Reverse;
use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BinaryHeap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::{self, Write};

use anyhow::Result;
use hipleak_recording::kind::Kind;
use hipleak_recording::{Header, ScratchOperation, read_header};
use hipleak_report::wording::site_name;

use self::proto::{
    CLOCK_BOOTTIME, CLOCK_REALTIME, Clock, ClockSnapshot, CounterDescriptor, ProcessDescriptor, TracePacket,
    TrackDescriptor, UNIT_COUNT, UNIT_SIZE_BYTES,
};
use self::sequence::Value::{Address, Number, Text};
use self::sequence::{Event, Sequence};
use super::signed;
use hipleak_analysis::Analysis;
use hipleak_analysis::lifetimes::{self, Counter, Coverage, Lifetimes};

/// Boot times that differ by less are one boot, with the wall clock adjusted in between.
const SAME_BOOT_NS: u64 = 10_000_000_000;

pub fn write(analysis: &mut Analysis, out: &mut impl Write) -> Result<()> {
    let origin = Origin::of(analysis)?;
    let (mut pids, mut written) = (HashSet::new(), 0);
    lifetimes::for_each(analysis, |lifetimes| {
        let (process, header) = (lifetimes.process, &lifetimes.recording.header);
        let identity = (&process.host, process.pid, header.started_unix_ns, written);
        let seed = BuildHasherDefault::<DefaultHasher>::default().hash_one(identity);
        let mut sequence = Sequence::start(out, seed)?;
        if written == 0 {
            sequence.write(origin.clock_snapshot())?;
        }
        written += 1;
        // Perfetto knows a process by its pid alone, which hosts and runs can share.
        let root = sequence.track(match pids.insert(process.pid) {
            true => process_track(lifetimes),
            false => TrackDescriptor {
                name: format!("{} on {}", process.label(), process.host),
                ..Default::default()
            },
        })?;
        let mut writer =
            Writer { sequence, lifetimes, root, start_ns: origin.start_ns(&process.host, header) };
        writer.moments()?;
        lifetimes.counters().iter().try_for_each(|counter| writer.counter(counter))?;
        writer.lives()?;
        Ok(writer.scratch()?)
    })
}

/// The process that started first. The trace is on its machine's `CLOCK_BOOTTIME`, as rocprofv3's is.
#[derive(Default)]
struct Origin {
    host: String,
    header: Header,
}

impl Origin {
    fn of(analysis: &Analysis) -> Result<Origin> {
        let mut origins = Vec::new();
        for (process, location) in analysis.report.processes.iter().zip(lifetimes::recordings(analysis)?) {
            origins.push(Origin { host: process.host.clone(), header: read_header(&location.source()?)? });
        }
        Ok(origins.into_iter().min_by_key(|origin| origin.header.started_unix_ns).unwrap_or_default())
    }

    /// Another machine's boot has nothing to do with ours, so there the wall clocks decide.
    fn start_ns(&self, host: &str, header: &Header) -> u64 {
        let later_ns = header.started_unix_ns.saturating_sub(self.header.started_unix_ns);
        let by_wall_clock = self.header.started_boot_ns.saturating_add(later_ns);
        let is_same_boot = host == self.host && by_wall_clock.abs_diff(header.started_boot_ns) < SAME_BOOT_NS;
        if is_same_boot { header.started_boot_ns } else { by_wall_clock }
    }

    fn clock_snapshot(&self) -> TracePacket {
        let clocks = vec![
            Clock { clock_id: CLOCK_BOOTTIME, timestamp: self.header.started_boot_ns },
            Clock { clock_id: CLOCK_REALTIME, timestamp: self.header.started_unix_ns },
        ];
        TracePacket { clock_snapshot: Some(ClockSnapshot { clocks }), ..Default::default() }
    }
}

fn process_track(lifetimes: &Lifetimes) -> TrackDescriptor {
    let process = lifetimes.process;
    let rank = process.rank.map(|rank| format!(" (rank {rank})")).unwrap_or_default();
    let descriptor = ProcessDescriptor {
        pid: process.pid as i32,
        cmdline: process.command.clone(),
        process_name: format!("{}{rank}", process.program()),
    };
    TrackDescriptor { process: Some(descriptor), ..Default::default() }
}

/// Slices on one track must nest, so lives that overlap take tracks of one name, which the viewer
/// shows as one.
#[derive(Default)]
struct Lanes {
    /// When each busy track is free again, and its uuid.
    busy: BinaryHeap<Reverse<(u64, u64)>>,
    free: BinaryHeap<Reverse<u64>>,
}

impl Lanes {
    fn take_free(&mut self, now_ns: u64) -> Option<u64> {
        while let Some(&Reverse((_, track))) = self.busy.peek().filter(|lane| lane.0.0 < now_ns) {
            self.busy.pop();
            self.free.push(Reverse(track));
        }
        self.free.pop().map(|Reverse(track)| track)
    }
}

struct Writer<'a> {
    sequence: Sequence<'a>,
    lifetimes: &'a Lifetimes<'a>,
    root: u64,
    start_ns: u64,
}

impl Writer<'_> {
    fn at(&self, time_ns: u64) -> u64 {
        signed(self.start_ns.saturating_add(time_ns)) as u64
    }

    fn track(&mut self, name: String, counter: Option<CounterDescriptor>) -> io::Result<u64> {
        self.sequence.track(TrackDescriptor { name, parent_uuid: self.root, counter, ..Default::default() })
    }

    /// What the trace holds, the program's marks, and failed allocations.
    fn moments(&mut self) -> io::Result<()> {
        let lifetimes = self.lifetimes;
        let track = self.track("hipleak".to_owned(), None)?;
        let name = match lifetimes.coverage {
            Coverage::Everything => "Recorded with --trace",
            Coverage::CutShort => "The trace stops early",
            Coverage::Survivors => "Recorded without --trace: only handles live at the end",
        };
        let coverage = lifetimes.describe_coverage();
        let event = Event { category: "hipleak", name, arguments: &[("coverage", Some(Text(&coverage)))] };
        self.sequence.slice(track, self.at(0), self.at(lifetimes.end_ns), &event)?;
        for mark in &lifetimes.process.marks {
            let event = Event { category: "hipleak_mark", name: &mark.label, arguments: &[] };
            self.sequence.instant(track, self.at(mark.time_ns), &event)?;
        }
        for failure in &lifetimes.process.out_of_memory {
            let site = site_name(&failure.stack);
            let arguments = &[
                ("call", failure.call.as_deref().map(Text)),
                ("site", Some(Text(&site))),
                ("device", failure.device.map(|device| Number(device.into()))),
                ("requested_bytes", Some(Number(failure.requested_bytes))),
                ("failures", Some(Number(failure.count))),
            ];
            let event = Event { category: "hipleak_out_of_memory", name: "Out of memory", arguments };
            self.sequence.instant(track, self.at(failure.last_ns), &event)?;
        }
        Ok(())
    }

    fn counter(&mut self, counter: &Counter) -> io::Result<()> {
        let unit = if counter.is_bytes { UNIT_SIZE_BYTES } else { UNIT_COUNT };
        let track = self.track(counter.name.clone(), Some(CounterDescriptor { unit }))?;
        counter
            .samples
            .iter()
            .try_for_each(|&(time_ns, value)| self.sequence.sample(track, self.at(time_ns), value))
    }

    fn lives(&mut self) -> io::Result<()> {
        let lifetimes = self.lifetimes;
        // In a group of their own, which starts closed, they do not push the counters out of sight.
        let parent_uuid = self.track("Lives of handles".to_owned(), None)?;
        let mut lanes = BTreeMap::<Kind, Lanes>::new();
        for life in &lifetimes.lives {
            let start_ns = self.at(life.created.time_ns);
            let end_ns = self.at(life.ended.map_or(lifetimes.end_ns, |ended| ended.time_ns));
            let lanes = lanes.entry(life.kind).or_default();
            let track = match lanes.take_free(start_ns) {
                Some(track) => track,
                None => self.sequence.track(TrackDescriptor {
                    name: life.kind.to_string(),
                    parent_uuid,
                    ..Default::default()
                })?,
            };
            lanes.busy.push(Reverse((end_ns, track)));
            let made = &lifetimes.calls[&life.created_by];
            let ended = life.ended_by.map(|place| &lifetimes.calls[&place]);
            let arguments = &[
                ("id", Some(Number(life.id.0))),
                ("kind", Some(Text(life.kind.into()))),
                ("address", Some(Address(life.address))),
                ("bytes", Some(Number(life.bytes))),
                ("device", life.device.map(|device| Number(device.into()))),
                ("pool", life.pool.map(Number)),
                ("parent", life.parent.map(|id| Number(id.0))),
                ("scope", lifetimes.scope(life).map(Text)),
                ("call", Some(Text(&made.name))),
                ("site", Some(Text(&made.site))),
                ("stack", Some(Text(&made.stack))),
                ("fate", Some(Text(life.fate.name()))),
                ("end_call", ended.map(|call| Text(&call.name))),
                ("end_site", ended.map(|call| Text(&call.site))),
            ];
            let event = Event { category: "hipleak_handle", name: &made.site, arguments };
            self.sequence.slice(track, start_ns, end_ns, &event)?;
        }
        Ok(())
    }

    /// Under the names that rocprofiler-systems gives it.
    fn scratch(&mut self) -> io::Result<()> {
        let mut threads = BTreeMap::new();
        let mut devices = BTreeMap::<u32, Vec<_>>::new();
        for record in self.lifetimes.recording.scratch_events() {
            let name = match record.operation() {
                Some(ScratchOperation::Allocate) => "SCRATCH_MEMORY_ALLOC",
                Some(ScratchOperation::Free) => "SCRATCH_MEMORY_FREE",
                Some(ScratchOperation::Reclaim) => "SCRATCH_MEMORY_ASYNC_RECLAIM",
                None => continue,
            };
            let track = match threads.entry(record.thread) {
                Entry::Occupied(track) => *track.get(),
                Entry::Vacant(track) => *track
                    .insert(self.track(format!("GPU Scratch Memory Events Thread {}", record.thread), None)?),
            };
            let end_ns = record.start_ns.saturating_add(record.duration_ns);
            let arguments = &[
                ("begin_ns", Some(Number(self.at(record.start_ns)))),
                ("end_ns", Some(Number(self.at(end_ns)))),
                ("queue", Some(Number(record.queue))),
                ("allocation_size", Some(Number(record.bytes))),
                ("agent_id", record.device().map(|device| Number(device.into()))),
                ("operation", Some(Number(record.operation.into()))),
                ("flags", Some(Number(record.flags.into()))),
            ];
            let event = Event { category: "rocm_scratch_memory", name, arguments };
            self.sequence.slice(track, self.at(record.start_ns), self.at(end_ns), &event)?;
            if let Some(device) = record.device() {
                devices.entry(device).or_default().push((end_ns, record.device_bytes));
            }
        }
        devices.into_iter().try_for_each(|(device, samples)| {
            self.counter(&Counter { name: format!("GPU Scratch Memory [{device}]"), is_bytes: true, samples })
        })
    }
}
