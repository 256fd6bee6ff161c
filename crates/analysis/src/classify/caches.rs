//! Pools whose inside was not seen. Of their segments, the usual advice
//! would send the user to a line that may be innocent.

use crate::libraries::{LIBRARIES, Library, Pool};
use hipleak_recording::kind::Kind;
use hipleak_report::{Finding, FindingType, Frame};

use crate::pattern;

/// None unless the finding is about a known pool's segments, or its tensors with the pool off.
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
    let Some(Pool { name, how_to_look, .. }) = pool_in(&finding.stack) else {
        let mut frameworks = LIBRARIES.iter().flat_map(Library::blocks);
        let makes_it =
            |pattern: &String| functions(&finding.stack).any(|function| pattern::matches(pattern, function));
        return frameworks
            .find(|blocks| blocks.as_handles.as_ref().is_some_and(makes_it))
            .map(|blocks| blocks.advice.clone());
    };
    Some(format!(
        "This memory belongs to {name}. The line shown only made the cache grow; what fills it may be \
         elsewhere. To look inside, {how_to_look}."
    ))
}

pub fn pool_in(stack: &[Frame]) -> Option<&'static Pool> {
    let pools = || LIBRARIES.iter().flat_map(|library| &library.pools);
    functions(stack).find_map(|function| {
        pools().find(|pool| pool.function.as_ref().is_some_and(|own| pattern::matches(own, function)))
    })
}

/// Python frames end the search: a cache that runs the garbage collector may call anything.
fn functions(stack: &[Frame]) -> impl Iterator<Item = &str> {
    stack.iter().take_while(|frame| !frame.interpreted).filter_map(|frame| frame.function.as_deref())
}
