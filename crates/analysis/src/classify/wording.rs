//! What happened, as one sentence for each finding.

use std::collections::BTreeMap;

use crate::Sum;
use hipleak_recording::Misuse;
use hipleak_recording::kind::Kind;
use hipleak_report::LibraryObject;
use hipleak_report::wording::{bytes, counted, duration, listed, number};
use hipleak_report::{Finding, FindingType, Growth, Role};

/// What a user calls one handle of a kind.
pub fn noun(kind: Kind) -> &'static str {
    match kind {
        Kind::Device => "device block",
        Kind::Pinned => "pinned host block",
        Kind::Managed => "managed block",
        Kind::Registered => "registered host range",
        Kind::Mipmap => "mipmapped array",
        Kind::Texture => "texture object",
        Kind::Surface => "surface object",
        Kind::Pool => "memory pool",
        Kind::GraphExec => "executable graph",
        Kind::VmmHandle => "physical memory handle",
        Kind::VmmRange => "address reservation",
        Kind::VmmMapping => "virtual memory mapping",
        Kind::Ipc => "IPC mapping",
        Kind::External => "external memory object",
        Kind::Scratch => "scratch block",
        Kind::Runtime => "HSA block",
        Kind::Semaphore => "external semaphore",
        Kind::UserObject => "user object",
        Kind::LinkState => "link state",
        Kind::RtcProgram => "hipRTC program",
        Kind::GraphicsResource => "graphics resource",
        Kind::GraphicsMapping => "graphics mapping",
        other => other.into(),
    }
}

/// The sentence for a finding's merged totals. None for a type whose source writes its own.
pub fn summary(finding: &Finding) -> Option<String> {
    let mut sentence = match finding.finding_type {
        _ if finding.object.is_some() => undestroyed(finding, finding.object.as_ref()?),
        FindingType::Leak | FindingType::Held => unreleased(finding),
        FindingType::Dangling => dangling(finding),
        FindingType::Misuse => misuse(finding),
        FindingType::Growth => grown(finding),
        FindingType::Retained => super::retained::summary(finding),
    };
    if !finding.children.is_empty() {
        let children = finding.children.iter().map(|(&kind, &count)| counted(count, noun(kind)));
        let tie = if finding.children.contains_key(&Kind::VmmRange) { "around" } else { "made from" };
        sentence += &format!(", along with {} {tie} {}", listed(children), by_count(finding, "it", "them"));
    }
    sentence.push('.');
    sentence.extend(super::accounting::cost_sentence(finding));
    sentence.extend(finding.growth.as_ref().map(|growth| climb(finding, growth)));
    Some(sentence)
}

/// As in ` on devices 0 and 1`, or nothing.
pub fn on_devices(finding: &Finding) -> String {
    match finding.devices.as_slice() {
        [] => String::new(),
        [device] => format!(" on device {device}"),
        devices => format!(" on devices {}", listed(devices.iter().map(u32::to_string))),
    }
}

fn by_count<'a>(finding: &Finding, one: &'a str, many: &'a str) -> &'a str {
    if finding.count == 1 { one } else { many }
}

fn handles(finding: &Finding) -> String {
    counted(finding.count, super::blocks::noun_of(finding)) + &super::blocks::of_arena(finding)
}

fn size(finding: &Finding) -> String {
    if finding.bytes > 0 { format!(" ({})", bytes(finding.bytes)) } else { String::new() }
}

fn grown(finding: &Finding) -> String {
    format!(
        "{}{}{} {} live at the peak",
        handles(finding),
        size(finding),
        on_devices(finding),
        by_count(finding, "was", "were")
    )
}

fn climb(finding: &Finding, growth: &Growth) -> String {
    let subject = match growth.spread {
        _ if super::blocks::is_frameworks(finding) && growth.spread.is_none() => "The line".to_owned(),
        Some(spread) if finding.finding_type == FindingType::Growth => {
            format!("Its {} together", counted(spread.sites, "site"))
        }
        Some(spread) => format!("The {} with this caller together", counted(spread.sites, "site")),
        None => "The site".to_owned(),
    };
    format!(" {subject} kept growing {}.", pace(growth))
}

/// As in `by 1 MiB a step, for 3,000 steps; the device is full in about 12,000 more`.
pub fn pace(growth: &Growth) -> String {
    let store =
        growth.limit_bytes.map_or("the device".to_owned(), |limit| format!("its pool of {}", bytes(limit)));
    let end = match (growth.ran_out, growth.steps) {
        (true, _) => Some(", until memory ran out".to_owned()),
        (false, 0) => time_to_full(growth).map(|time| format!("; at that rate the device is full in {time}")),
        (false, _) => growth.steps_to_full.map(|steps| {
            let time = time_to_full(growth).map(|time| format!(" ({time})")).unwrap_or_default();
            format!("; {store} is full in about {} more{time}", number(roughly(steps)))
        }),
    };
    let pace = if growth.steps == 0 { pace_by_the_clock(growth) } else { pace_by_the_step(growth) };
    pace + &end.unwrap_or_default()
}

fn time_to_full(growth: &Growth) -> Option<String> {
    growth.seconds_to_full.filter(|&seconds| seconds >= 1.0).map(|seconds| duration((seconds * 1e9) as u64))
}

/// To two digits, and at least 1. The preloaded library must not need libm.
fn roughly(value: f64) -> u64 {
    let unit = 10u64.pow((value as u64).max(10).ilog10() - 1) as f64;
    (((value / unit).round() * unit) as u64).max(1)
}

fn pace_by_the_step(growth: &Growth) -> String {
    let steps = match growth.count_per_step {
        count if count > 0.0 && count < 0.67 => roughly(1.0 / count),
        _ => 1,
    };
    let amount = match (growth.bytes_per_step * steps as f64).round() as u64 {
        0 => number((growth.count_per_step * steps as f64).round() as u64),
        size => bytes(size),
    };
    let period = if steps == 1 { "a step".to_owned() } else { format!("every {} steps", number(steps)) };
    format!("by {amount} {period}, for {}", counted(growth.steps, "step"))
}

fn pace_by_the_clock(growth: &Growth) -> String {
    let periods = [(1.0, "a second"), (60.0, "a minute"), (3_600.0, "an hour"), (86_400.0, "a day")];
    let is_readable = |&(seconds, _): &(f64, &str)| match growth.count_per_second {
        0.0 => growth.bytes_per_second * seconds >= 1024.0,
        count => count * seconds >= 5.0,
    };
    let (seconds, period) = periods.into_iter().find(is_readable).unwrap_or(periods[3]);
    let (count, size) =
        ((growth.count_per_second * seconds).round() as u64, (growth.bytes_per_second * seconds) as u64);
    let amount = match (count, size) {
        (0, size) => bytes(size),
        (count, 0) => number(count),
        (count, size) => format!("{} ({})", number(count), bytes(size)),
    };
    format!("for {}, by {amount} {period}", duration(growth.duration_ns))
}

fn unreleased(finding: &Finding) -> String {
    let size = size(finding);
    let fate = match finding.finding_type {
        FindingType::Held => "still live",
        _ if super::blocks::is_frameworks(finding) => "still live",
        _ if finding.has_related(Role::ReleasedLate) => "released too late to reach the driver",
        _ => "never released",
    };
    let mut sentence = format!(
        "{}{size}{} {} {fate}",
        handles(finding),
        on_devices(finding),
        by_count(finding, "was", "were")
    );
    if let Some(parent) = finding.parent_kind {
        sentence += &format!(", and outlived {} {}", by_count(finding, "its", "their"), noun(parent));
    }
    if finding.has_related(Role::Reset) {
        sentence += " before the device was reset";
    } else if finding.has_related(Role::ContextEnded) {
        sentence += " before the context ended";
    }
    sentence
}

fn undestroyed(finding: &Finding, object: &LibraryObject) -> String {
    let fate = match finding.finding_type {
        FindingType::Leak if object.noun.is_some() => "never destroyed",
        FindingType::Leak => "never released",
        FindingType::Growth => "live at the peak",
        _ => "still live",
    };
    let mut kinds = BTreeMap::<Kind, Vec<&Finding>>::new();
    finding.parts.iter().for_each(|part| kinds.entry(part.kind).or_default().push(part));
    let parts = kinds.into_iter().map(|(kind, parts)| {
        let Sum { count, bytes: size, .. } = Sum::of(parts);
        counted(count, noun(kind)) + &if size > 0 { format!(" ({})", bytes(size)) } else { String::new() }
    });
    let (parts, entry) = (listed(parts) + &on_devices(finding), &object.entry);
    let Some(noun) = &object.noun else { return format!("What {entry} made here was {fate}: {parts}") };
    format!(
        "{}{}, {} here by {entry}, {} {fate}. {} {parts}",
        if object.at_most { "Up to " } else { "" },
        counted(finding.count, noun),
        if object.made_here { "made" } else { "used" },
        by_count(finding, "was", "were"),
        by_count(finding, "It holds", "They hold"),
    )
}

fn dangling(finding: &Finding) -> String {
    let parent = finding.parent_kind.map_or("parent", noun);
    let start = format!("{} outlived {} {parent}", handles(finding), by_count(finding, "its", "their"));
    match finding.bytes {
        0 => start + &on_devices(finding),
        pinned => {
            format!(
                "{start} and {} {}{}",
                by_count(finding, "pins", "pin"),
                bytes(pinned),
                on_devices(finding)
            )
        }
    }
}

fn misuse(finding: &Finding) -> String {
    let (call, noun) = (finding.call.as_deref().unwrap_or("A call"), noun(finding.kind));
    let article = if noun.starts_with(['a', 'e', 'I']) { "an" } else { "a" };
    let handle = format!("{article} {noun}{}{}", super::blocks::of_arena(finding), on_devices(finding));
    let wrong = match finding.misuse {
        Some(Misuse::SecondRelease) => format!("released {handle} that was already released"),
        Some(Misuse::NeverCreated) => format!("was asked to release {handle} that was never created"),
        Some(Misuse::WrongCall) => format!("was given {handle}, which it cannot release"),
        Some(Misuse::UseAfterRelease) => format!("used {handle} after its release"),
        Some(Misuse::WrongOrder) => format!("released {handle} after its parent"),
        Some(Misuse::SecondRegistration) => format!("was given {handle} to register again"),
        None => format!("misused {handle}"),
    };
    let times =
        if finding.count > 1 { format!(", {}", counted(finding.count, "time")) } else { String::new() };
    format!("{call} {wrong}{times}")
}
