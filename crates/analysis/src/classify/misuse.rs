//! Calls that broke the runtime's rules.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Misuse, MisuseRecord, TestCases};
use hipleak_report::{FindingType, HandleSample, Role, TestShare};
use rustc_hash::FxHashSet;

use super::{Case, advice};

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let (mut has_unknown, cases) = (false, TestCases::of(recording));
    // A range that was registered twice is unregistered twice, which is no second mistake.
    let is = |record: &MisuseRecord, misuse: Misuse| record.misuse == misuse as u8;
    let doubled = recording.misuses.records().filter(|record| is(record, Misuse::SecondRegistration));
    let doubled: FxHashSet<_> = doubled.map(|record| record.created.get()).collect();
    let follows =
        |record: &MisuseRecord| is(record, Misuse::SecondRelease) && doubled.contains(&record.created.get());
    for record in recording.misuses.records().filter(|record| !follows(record)) {
        let Some(kind) = Kind::from_repr(record.kind) else {
            has_unknown = true;
            continue;
        };
        let mut finding = case.finding(FindingType::Misuse, kind, record.place);
        finding.count = record.count;
        // Of equal misuses, only the first has its test.
        finding.tests.extend(cases.culprit_of(record).map(|test| TestShare {
            name: test.name(),
            count: 1,
            ..TestShare::default()
        }));
        finding.misuse = Misuse::from_repr(record.misuse);
        finding.handles.push(HandleSample { id: 0, address: format!("{:#x}", record.handle) });
        let site = recording.sites.follow(record.created);
        if let Some(site) = site {
            finding.allocator = super::blocks::allocator_name(recording, site);
            finding.devices.extend(site.device());
            case.relate(&mut finding, Role::Created, site.place);
        }
        let role =
            if finding.misuse == Some(Misuse::WrongOrder) { Role::ParentReleased } else { Role::Released };
        case.relate(&mut finding, role, record.released);
        finding.advice = advice::misuse(&finding, record.runtime, recording);
        case.findings.add(finding);
    }
    if has_unknown {
        case.add_gap("it misused a kind of handle that this hipleak does not know; use a newer hipleak");
    }
}
