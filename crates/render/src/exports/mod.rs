//! The formats for other programs: browsers, CI servers, trace viewers and flame graph tools.

pub mod folded;
pub mod html;
pub mod junit;
pub mod perfetto;
pub mod rocpd;
pub mod sarif;
pub mod suppressions;

/// Both timeline formats have signed numbers.
fn signed(value: u64) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
