//! What happened, as one sentence for each finding.

use crate::kind::Kind;
use crate::recording::Misuse;
use crate::report::{Finding, FindingType, Role};
use crate::text::{bytes, counted, listed};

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
        Kind::Runtime => "runtime block",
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
        FindingType::Leak | FindingType::Held => unreleased(finding),
        FindingType::Dangling => dangling(finding),
        FindingType::Misuse => misuse(finding),
        FindingType::Retained | FindingType::Growth => return None,
    };
    if !finding.children.is_empty() {
        let children = finding.children.iter().map(|(&kind, &count)| counted(count, noun(kind)));
        sentence +=
            &format!(", along with {} made from {}", listed(children), by_count(finding, "it", "them"));
    }
    Some(sentence + ".")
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
    counted(finding.count, noun(finding.kind))
}

fn unreleased(finding: &Finding) -> String {
    let size = if finding.bytes > 0 { format!(" ({})", bytes(finding.bytes)) } else { String::new() };
    let fate = if finding.finding_type == FindingType::Held { "still live" } else { "never released" };
    let mut sentence = format!(
        "{}{size}{} {} {fate}",
        handles(finding),
        on_devices(finding),
        by_count(finding, "was", "were")
    );
    if let Some(parent) = finding.parent_kind {
        sentence += &format!(", and outlived {} {}", by_count(finding, "its", "their"), noun(parent));
    }
    if finding.related.iter().any(|related| related.role == Role::Reset) {
        sentence += " before the device was reset";
    }
    sentence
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
    let handle = format!("{article} {noun}{}", on_devices(finding));
    let wrong = match finding.misuse {
        Some(Misuse::SecondRelease) => format!("released {handle} that was already released"),
        Some(Misuse::NeverCreated) => format!("was asked to release {handle} that was never created"),
        Some(Misuse::WrongCall) => format!("was given {handle}, which it cannot release"),
        Some(Misuse::UseAfterRelease) => format!("used {handle} after its release"),
        Some(Misuse::WrongOrder) => format!("released {handle} after its parent"),
        None => format!("misused {handle}"),
    };
    let times =
        if finding.count > 1 { format!(", {}", counted(finding.count, "time")) } else { String::new() };
    format!("{call} {wrong}{times}")
}
