//! What to do about a finding, on the runtime in use.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Api, Front, Misuse, Recording, RuntimeId, Version};
use hipleak_report::wording::frame_name;
use hipleak_report::{Finding, FindingType, Growth, Role};
use hipleak_symbols::has_lost_its_caller;

use super::wording::noun;

fn release_each(api: &Api, finding: &Finding) -> String {
    match api.releaser(finding.kind, finding.call.as_deref()) {
        Some(call) => format!("Call {call} on each {}", noun(finding.kind)),
        None => format!("Release each {}", noun(finding.kind)),
    }
}

fn on_runtime(runtime: RuntimeId, recording: &Recording) -> String {
    format!("On {}", recording.runtime_title(runtime).as_deref().unwrap_or("this runtime"))
}

/// For a `leak`, `held` or `dangling`.
pub fn unreleased(finding: &Finding, runtime: RuntimeId, recording: &Recording) -> String {
    let of_block = super::blocks::advice(finding).filter(|_| finding.finding_type != FindingType::Held);
    if let Some(advice) = of_block.or_else(|| super::caches::advice(finding)) {
        return advice;
    }
    if let Some(advice) = super::causes::advice(finding, &on_runtime(runtime, recording)) {
        return advice;
    }
    let api = recording.api(runtime);
    let release = release_each(api, finding);
    if let Some(parent) = finding.parent_kind {
        return format!("{release} {}", outlived(finding, parent, runtime, recording));
    }
    if finding.finding_type == FindingType::Held {
        return held(recording).to_owned();
    }
    let mut advice = match () {
        () if finding.has_related(Role::ReleasedLate) => format!(
            "{release} before main returns. By the time that a global's destructor runs, the runtime has shut down."
        ),
        () if finding.has_related(Role::Reset) => {
            format!("{release} before the reset. Until then it piles up, and some runtimes never free it.")
        }
        () if finding.has_related(Role::ContextEnded) => {
            format!("{release} before its context ends. Until then it piles up.")
        }
        () if has_lost_its_caller(&finding.stack) => format!(
            "{release}. The function that made it, such as a callback or a global's constructor, ended in a jump \
             and left no frame; build with -fno-optimize-sibling-calls to see it."
        ),
        () => match library_entry(finding) {
            Some(entry) => return crate::library_entry::unknown_advice(&entry),
            None if hides_late_releases(api, finding, recording) => format!(
                "{release} when you are done with it, on error paths too. In a global's destructor it is too late: \
                 the runtime has shut down by then."
            ),
            None => format!("{release} when you are done with it, on error paths too."),
        },
    };
    for &child in finding.children.keys() {
        if let Some(call) = api.usual_releaser(child, finding.call.as_deref()) {
            advice += &format!(" Before that, call {call} on each {}.", noun(child));
        }
    }
    advice
}

/// A front that is linked statically refuses a late release without our seeing it.
fn hides_late_releases(api: &Api, finding: &Finding, recording: &Recording) -> bool {
    let is_shared = |front: &Front| {
        recording.modules.values().any(|module| front.is_library(&module.path.to_string_lossy()))
    };
    api.front_of(finding.call.as_deref()).is_some() && !api.fronts.iter().any(is_shared)
}

/// The function through which the user's code entered the library that made the handle. The user
/// never saw such a handle, and cannot pass it to HIP. Python's thin bindings do hand theirs over.
fn library_entry(finding: &Finding) -> Option<String> {
    let (inside, own) = finding.stack.split_at(finding.stack.iter().position(|frame| !frame.library)?);
    let entry = inside.last().filter(|entry| entry.function.is_some() && !own[0].interpreted)?;
    Some(frame_name(entry))
}

fn outlived(finding: &Finding, parent: Kind, runtime: RuntimeId, recording: &Recording) -> String {
    let (api, version) =
        (recording.api(runtime), recording.runtimes.get(&runtime).map(|runtime| runtime.version));
    let (runtime, parent_noun) = (on_runtime(runtime, recording), noun(parent));
    let views_pin_until =
        api.views_end_with_parent.filter(|&since| version.is_none_or(|version| version < since));
    match (finding.kind, parent) {
        (_, Kind::Pool) => "that came from the pool. Destroying a pool does not free its blocks.".to_owned(),
        (Kind::View, Kind::Mipmap) => match views_pin_until {
            Some(Version { major, minor, .. }) => format!(
                "before you free the mipmapped array. {runtime}, each call makes a new view, and one live view keeps \
                 every level in VRAM. {} {major}.{minor} frees the views with their array; this order is right there too.",
                api.name
            ),
            None => format!("before you release its {parent_noun}."),
        },
        (Kind::Texture, _) if api.textures_pin_nothing => {
            format!(
                "before you free its {parent_noun}. A texture pins nothing, so it now points at freed memory."
            )
        }
        (Kind::Surface, _) => {
            format!(
                "before you free its {parent_noun}. A surface pins nothing, so it now points at freed memory."
            )
        }
        (Kind::Texture, _) => format!(
            "before you free its {parent_noun}. {runtime}, the free succeeds, but the memory can stay allocated \
             for as long as the texture object lives."
        ),
        (Kind::VmmMapping, _) => format!(
            "too. After {}, the memory stays allocated until its last mapping is gone.",
            api.usual_releaser(parent, finding.call.as_deref()).unwrap_or("its release")
        ),
        _ => format!("before you release its {parent_noun}."),
    }
}

fn held(recording: &Recording) -> &'static str {
    if recording.stopped_tracking() {
        "Tracking stopped early, so this may have been released later. Mend the gap below and run again."
    } else if recording.is_in_mid_run() {
        "The process was still running, so this may be in use. To see what piles up, take two snapshots \
         and compare them with hipleak diff."
    } else {
        "Let the process exit normally, to learn whether this is a leak. It ran no exit handlers."
    }
}

pub fn growth(kind: Kind, growth: &Growth) -> String {
    let noun = noun(kind);
    if growth.is_in_size_alone() {
        return format!("Each {noun} made here is larger than the last. Bound whatever decides its size.");
    }
    format!(
        "Something keeps each {noun} made here: a list, a map, a cache without a limit, or a graph of \
         results. Release it when its step is done, or bound the cache."
    )
}

pub fn misuse(finding: &Finding, runtime: RuntimeId, recording: &Recording) -> Option<String> {
    let api = recording.api(runtime);
    let creator = finding.related.iter().find(|related| related.role == Role::Created);
    let noun = noun(finding.kind);
    Some(match finding.misuse? {
        Misuse::SecondRelease => format!(
            "Give the {noun} one owner, and remove one of the two releases. Addresses are reused, so the second \
             can release something else."
        ),
        Misuse::NeverCreated => format!(
            "Release only what a successful {} call returned. Look for an uninitialised variable, a failed \
             creation, or a pointer that is host memory or borrowed.",
            api.name
        ),
        Misuse::WrongCall => {
            let call = api.releaser(finding.kind, creator.and_then(|related| related.call.as_deref()))?;
            format!("Release the {noun} with {call}. The runtime refused this call, so it stays live.")
        }
        Misuse::UseAfterRelease => {
            format!("Release the {noun} after its last use, and keep no stale copy of it.")
        }
        Misuse::SecondRegistration => format!(
            "Register each range once. {}, the first unregistration ends both, while the other user still counts on it.",
            on_runtime(runtime, recording)
        ),
        Misuse::WrongOrder => format!(
            "Release the {noun} first, and then its parent. {}, the other order corrupts memory.",
            on_runtime(runtime, recording)
        ),
    })
}
