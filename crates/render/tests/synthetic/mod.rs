//! Recordings made by hand. Their frames carry their own names, so they need no program.

#![allow(dead_code, reason = "each test file uses its own part")]

use hipleak_analysis::Builder;
use hipleak_analysis::gate::Gate;
use hipleak_recording::kind::Kind;
use hipleak_recording::*;
use hipleak_report::Report;
use hipleak_symbols::SymbolOptions;

pub const MIB: u64 = 1 << 20;

pub struct Synthetic(pub Recording);

impl Synthetic {
    /// A process that has exited, on HIP 6.3.3.
    pub fn new() -> Synthetic {
        let mut recording = Recording::default();
        recording.header.state = State::Exited as u32;
        recording.process =
            Process { pid: 42, host: "node".into(), command: vec!["./app".into()], ..Process::default() };
        let version = Version { major: 6, minor: 3, patch: Some(3) };
        recording.runtimes.insert(RuntimeId(0), Runtime { version, ..Runtime::default() });
        Synthetic(recording)
    }

    /// `stack` is `function:line` words, innermost first. A function in `torch.` is a library's.
    pub fn place(&mut self, call: &str, stack: &str) -> Place {
        let recording = &mut self.0;
        let call_id = CallId(recording.calls.len() as u16 + 1);
        recording.calls.insert(call_id, call.into());
        let frames = stack.split(' ').map(|word| {
            let (function, line) = word.rsplit_once(':').unwrap();
            let file =
                if function.starts_with("torch.") { "/venv/site-packages/torch.py" } else { "/src/app.cpp" };
            let id = FrameId(recording.interpreted_frames.len() as u32);
            let frame = InterpretedFrame {
                id,
                function: function.into(),
                file: file.into(),
                line: line.parse().ok(),
            };
            recording.interpreted_frames.insert(id, frame);
            RawFrame::Interpreted { id }
        });
        let frames = frames.collect();
        let stack_id = StackId(recording.stacks.len() as u32 + 1);
        recording.stacks.insert(stack_id, frames);
        Place::new(call_id, stack_id)
    }

    pub fn site(&mut self, kind: Kind, call: &str, stack: &str) -> SiteSlot {
        let (place, slot) = (self.place(call, stack), self.0.sites.0.len() as u32);
        let site =
            SiteRecord { number: u64::from(slot) + 1, place, kind: kind as u8, ..SiteRecord::default() };
        self.0.sites.0.push(site);
        Slot::new(slot)
    }

    pub fn create(&mut self, site: SiteSlot, bytes: u64) -> Slot<HandleRecord> {
        let slot = self.0.handles.0.len() as u32;
        let id = HandleId(u64::from(slot) + 1);
        self.0.sites.0[site.index()].created += 1;
        self.0.handles.0.push(HandleRecord {
            id,
            handle: id.0 << 12,
            bytes,
            site,
            ..HandleRecord::default()
        });
        Slot::new(slot)
    }

    /// A handle that holds `parent`, and pins it unless it is a surface.
    pub fn create_from(
        &mut self,
        site: SiteSlot,
        bytes: u64,
        parent: Slot<HandleRecord>,
    ) -> Slot<HandleRecord> {
        let pins = self.0.sites.0[site.index()].kind() != Some(Kind::Surface);
        let child = self.create(site, bytes);
        self.handle(child).parent = Some(parent).into();
        self.handle(child).flags = if pins { HandleRecord::PINS_PARENT } else { 0 };
        child
    }

    pub fn leak(&mut self, stack: &str, bytes: u64) -> Slot<HandleRecord> {
        let site = self.site(Kind::Device, "hipMalloc", stack);
        self.create(site, bytes)
    }

    pub fn handle(&mut self, slot: Slot<HandleRecord>) -> &mut HandleRecord {
        &mut self.0.handles.0[slot.index()]
    }

    pub fn release(&mut self, slot: Slot<HandleRecord>, place: Place) {
        self.handle(slot).flags |= HandleRecord::RELEASED;
        self.handle(slot).released = place;
    }

    pub fn reset(&mut self, slot: Slot<HandleRecord>) {
        self.handle(slot).flags |= HandleRecord::RESET;
        self.handle(slot).released = self.place("hipDeviceReset", "tear_down:90 main:9");
    }

    pub fn misuse(&mut self, misuse: Misuse, place: Place, site: Option<SiteSlot>, released: Place) {
        let kind = site.map_or(Kind::Device as u8, |site| self.0.sites.0[site.index()].kind);
        let record = MisuseRecord {
            count: 1,
            place,
            created: site.into(),
            released,
            misuse: misuse as u8,
            kind,
            ..Default::default()
        };
        self.0.misuses.0.push(record);
    }

    pub fn report(&self) -> Report {
        merged([self])
    }
}

pub fn merged<'a>(processes: impl IntoIterator<Item = &'a Synthetic>) -> Report {
    let mut builder = Builder::new(SymbolOptions::default());
    for process in processes {
        builder.add_recording(&process.0);
    }
    judged(builder)
}

pub fn judged(builder: Builder) -> Report {
    let mut report = builder.finish();
    Gate { allow_no_hip: true, ..Gate::default() }.judge(&mut report);
    report
}

/// Each finding as `type kind count bytes function`, in the report's order.
pub fn outline(report: &Report) -> Vec<String> {
    let lines = report.findings.iter().map(|finding| {
        let function = finding.stack.first().and_then(|frame| frame.function.as_deref()).unwrap_or("?");
        format!("{} {} {} {} {function}", finding.finding_type, finding.kind, finding.count, finding.bytes)
    });
    lines.collect()
}
