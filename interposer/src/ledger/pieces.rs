//! What the calls below a runtime do to the driver's blocks.

use hipleak_tracker::DriverEvent;

use super::{PURPOSE, Purpose, enter, is_in_call, kfd, report, requester};
use crate::intercept::effects::{Effect, OnSuccess};
use crate::intercept::{Call, SUCCESS, Status};

/// Whatever the driver allocates during `real` is for this purpose.
pub fn for_purpose(purpose: Purpose, real: impl FnOnce() -> Status) -> Status {
    let outer = PURPOSE.replace(purpose);
    let status = real();
    PURPOSE.set(outer);
    if purpose == Purpose::Physical {
        kfd::creation_ended(status == SUCCESS);
    }
    status
}

/// `address` reads what a successful `real` has stored.
pub fn cuts_piece(bytes: u64, real: impl FnOnce() -> Status, address: impl FnOnce() -> u64) -> Status {
    let status = for_purpose(Purpose::Piece, real);
    if status == SUCCESS && bytes > 0 {
        let address = address();
        enter(|| {
            report(|session| {
                Ok(DriverEvent::PieceAllocated {
                    address,
                    bytes,
                    requester: requester::find(session, Purpose::Piece)?,
                })
            })
        });
    }
    status
}

/// The record comes first, since another thread may get the address before the call returns.
pub fn frees_piece(address: u64, real: impl FnOnce() -> Status) -> Status {
    enter(|| {
        report(|session| Ok(DriverEvent::PieceFreed { address, in_call: session.is_some() && is_in_call() }))
    });
    for_purpose(Purpose::Other, real)
}

/// What an export has stored, if that is a file descriptor.
pub fn returns_descriptor(descriptor: i32) -> impl Effect {
    OnSuccess(move |_: &mut Call| {
        super::hands_out(descriptor);
        Ok(())
    })
}
