//! Calls that broke the runtime's rules.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Cases, Misuse};
use hipleak_report::{FindingType, HandleSample, Role, TestShare};

use super::{Case, advice};

pub fn find(case: &mut Case) {
    let recording = case.recording;
    let (mut has_unknown, cases) = (false, Cases::of(recording));
    for record in recording.misuses.records() {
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
        let site = record.created.slot().and_then(|slot| recording.sites.get(slot));
        if let Some(site) = site {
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
