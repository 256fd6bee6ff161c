//! Pools whose inside was not seen. Of their segments, the usual advice
//! would send the user to a line that may be innocent.

use crate::libraries::{LIBRARIES, Pool};
use hipleak_recording::kind::Kind;
use hipleak_report::{Finding, FindingType, Frame};

use crate::pattern;

/// None unless the finding is about blocks that a known cache took.
pub fn advice(finding: &Finding) -> Option<String> {
    let piles_up =
        matches!(finding.finding_type, FindingType::Leak | FindingType::Held | FindingType::Growth);
    if !piles_up
        || !matches!(
            finding.kind,
            Kind::Device | Kind::Managed | Kind::Pinned | Kind::Registered | Kind::VmmHandle
        )
    {
        return None;
    }
    let Pool { name, how_to_look, .. } = pool_in(&finding.stack)?;
    Some(format!(
        "This memory belongs to {name}. The line shown only made the cache grow; what fills it may be \
         elsewhere. To look inside, {how_to_look}."
    ))
}

pub fn pool_in(stack: &[Frame]) -> Option<&'static Pool> {
    // Python frames end the search: a cache that runs the garbage collector may call anything.
    let native = stack.iter().take_while(|frame| !frame.interpreted);
    let pools = || LIBRARIES.iter().flat_map(|library| &library.pools);
    native
        .filter_map(|frame| frame.function.as_deref())
        .find_map(|function| pools().find(|pool| pattern::matches(&pool.function, function)))
}
