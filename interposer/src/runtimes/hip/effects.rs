//! The verbs of the table. Each turns a call's arguments into events for the tracker.

use hipleak_recording::Tracked;
use hipleak_recording::kind::Kind;
use hipleak_tracker::{Creation, Handle, Release, Source, Tie};

use super::call::Call;
use super::layouts::{MemoryNode, is_special_stream};
use super::rules::{RESET_ENDS_POOLS, RESET_FREES_POINTERS, UNMAP_SPANS_MAPPINGS, VIEWS_END_WITH_PARENT};
use super::{OUT_OF_MEMORY, SUCCESS, Status};
use crate::session::Session;

/// Its arguments are evaluated only when it is applied, so a row can read what the call stored.
pub trait Effect {
    /// It is applied before the real function, and not after.
    const EARLY: bool = false;
    const CREATES: bool = false;
    /// It has an `is_needless` of its own.
    const MAY_BE_NEEDLESS: bool = false;

    fn acts_on(status: Status) -> bool {
        status == SUCCESS
    }

    /// Whether applying it would do nothing. It runs unguarded, so it takes no lock and cannot panic.
    fn is_needless(&self, _: &Session) -> bool {
        false
    }

    fn apply(self, call: &mut Call) -> Tracked;
}

#[inline]
pub fn creates<E: Effect>(_: impl FnOnce() -> E) -> bool {
    E::CREATES
}

#[inline]
pub fn is_needless<E: Effect>(session: &Session, effect: impl FnOnce() -> E) -> bool {
    E::MAY_BE_NEEDLESS && effect().is_needless(session)
}

#[inline]
pub fn before<E: Effect>(call: &mut Call, effect: impl FnOnce() -> E) -> Tracked {
    match () {
        () if E::EARLY => effect().apply(call),
        // What the driver allocates during the call is tied to this stack.
        () if E::CREATES => call.origin().map(drop),
        () => Ok(()),
    }
}

#[inline]
pub fn after<E: Effect>(call: &mut Call, effect: impl FnOnce() -> E) -> Tracked {
    if !E::EARLY && E::acts_on(call.status) { effect().apply(call) } else { Ok(()) }
}

pub struct Before<F>(pub F);

impl<F: FnOnce(&mut Call) -> Tracked> Effect for Before<F> {
    const EARLY: bool = true;

    #[inline]
    fn apply(self, call: &mut Call) -> Tracked {
        self.0(call)
    }
}

pub struct OnSuccess<F>(pub F);

impl<F: FnOnce(&mut Call) -> Tracked> Effect for OnSuccess<F> {
    #[inline]
    fn apply(self, call: &mut Call) -> Tracked {
        self.0(call)
    }
}

fn is_nothing(handle: Handle) -> bool {
    handle.value == 0 || handle.kind == Kind::Stream && is_special_stream(handle.value)
}

#[derive(Clone, Copy)]
pub struct Acquires {
    handle: Handle,
    bytes: u64,
    source: Source,
    references: u32,
    device: Option<i32>,
    stream: u64,
    applies: bool,
    may_be_live: bool,
}

#[inline]
pub fn acquires(kind: Kind, value: u64) -> Acquires {
    let (handle, source) = (Handle { kind, value }, Source::Alone);
    Acquires {
        handle,
        bytes: 0,
        source,
        references: 1,
        device: None,
        stream: 0,
        applies: true,
        may_be_live: false,
    }
}

/// Adds references to a handle of a kind that is counted.
pub fn retains(kind: Kind, value: u64, references: u32) -> Acquires {
    Acquires { references, ..acquires(kind, value) }
}

impl Acquires {
    pub fn bytes(self, bytes: u64) -> Acquires {
        Acquires { bytes, ..self }
    }

    pub fn references(self, references: u32) -> Acquires {
        Acquires { references, ..self }
    }

    pub fn holds(self, parent: Handle, tie: Tie) -> Acquires {
        Acquires { source: Source::Parent(parent, tie), ..self }
    }

    /// A block from the given pool, or else from the one selected on the stream's device.
    pub fn in_stream_order(self, stream: u64, pool: Option<u64>) -> Acquires {
        Acquires { stream, source: pool.map_or(Source::CurrentPool, Source::Pool), ..self }
    }

    pub fn on_device(self, ordinal: i32) -> Acquires {
        Acquires { device: Some(ordinal), ..self }
    }

    pub fn only_if(self, applies: bool) -> Acquires {
        Acquires { applies, ..self }
    }

    /// The call may return a handle that the program already owns.
    pub fn unless_live(self) -> Acquires {
        Acquires { may_be_live: true, ..self }
    }
}

impl Effect for Acquires {
    const CREATES: bool = true;

    fn acts_on(status: Status) -> bool {
        matches!(status, SUCCESS | OUT_OF_MEMORY)
    }

    #[inline]
    fn apply(self, call: &mut Call) -> Tracked {
        let (origin, session) = (call.origin()?, call.session);
        if origin.is_runtime && !origin.is_callback
            || !self.applies
            || self.may_be_live && session.tracker.describe(self.handle).is_some()
        {
            return Ok(());
        }
        if call.status == SUCCESS {
            call.runtime.ask_about_itself(session)?;
        }
        let ordinal = self.device.unwrap_or_else(|| call.runtime.device_of(self.stream));
        let Acquires { handle, bytes, source, references, .. } = self;
        let (place, device, scope) = (origin.place, call.device(ordinal), call.thread.scope.get());
        let creation =
            Creation { handle, bytes, source, references, place, device, scope, now_ns: call.now_ns() };
        if call.status != SUCCESS || handle.value == 0 {
            // HIP 5.2 reports success when a pool runs out of memory.
            return if call.status != SUCCESS || bytes > 0 {
                session.tracker.ran_out(&creation)
            } else {
                Ok(())
            };
        }
        let node = MemoryNode::Allocates { pointer: handle.value, bytes, device: ordinal };
        if session.graphs.capture(self.stream, node, place, scope) {
            return Ok(());
        }
        session.tracker.acquire(&creation).map(drop)
    }
}

/// One for each value in an array.
pub fn acquires_each(kind: Kind, values: Vec<u64>, parent: Kind) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        let acquire =
            |value| acquires(kind, value).holds(Handle { kind: parent, value }, Tie::Refers).apply(call);
        values.into_iter().try_for_each(acquire)
    })
}

/// A level of a mipmapped array.
pub fn acquires_view(view: u64, mipmap: u64) -> impl Effect {
    struct View(u64, u64);

    impl Effect for View {
        const CREATES: bool = true;

        fn apply(self, call: &mut Call) -> Tracked {
            if !call.session.options.views {
                return borrows(Kind::View, self.0).apply(call);
            }
            let tie =
                if call.runtime.follows(VIEWS_END_WITH_PARENT) { Tie::EndsWithParent } else { Tie::Pins };
            acquires(Kind::View, self.0).holds(Handle { kind: Kind::Mipmap, value: self.1 }, tie).apply(call)
        }
    }

    View(view, mipmap)
}

#[derive(Clone, Copy)]
pub struct Releases {
    handle: Handle,
    references: u32,
    stream: u64,
    applies: bool,
    strict: bool,
}

#[inline]
pub fn releases(kind: Kind, value: u64) -> Releases {
    Releases { handle: Handle { kind, value }, references: 1, stream: 0, applies: true, strict: true }
}

impl Releases {
    pub fn references(self, references: u32) -> Releases {
        Releases { references, ..self }
    }

    /// On a stream that is capturing, the call only adds a node.
    pub fn in_stream_order(self, stream: u64) -> Releases {
        Releases { stream, ..self }
    }

    pub fn only_if(self, applies: bool) -> Releases {
        Releases { applies, ..self }
    }

    /// It is no mistake where the handle is not live.
    pub fn if_live(self) -> Releases {
        Releases { strict: false, ..self }
    }
}

impl Effect for Releases {
    const EARLY: bool = true;

    #[inline]
    fn apply(self, call: &mut Call) -> Tracked {
        if !self.applies || is_nothing(self.handle) || call.session.graphs.is_capturing(self.stream) {
            return Ok(());
        }
        // A callback that ends by releasing a handle looks like the runtime calling itself, so
        // such a release counts, and only its misuse does not.
        let origin = call.origin()?;
        let pending = call.session.tracker.begin_release(&Release {
            handle: self.handle,
            references: self.references,
            place: origin.place,
            runtime: call.runtime.id,
            strict: self.strict && !origin.is_runtime,
            needs_parent: self.handle.kind == Kind::Texture,
        })?;
        call.defer(pending);
        Ok(())
    }
}

pub fn releases_each(kind: Kind, values: Vec<u64>) -> impl Effect {
    Before(move |call: &mut Call| values.into_iter().try_for_each(|value| releases(kind, value).apply(call)))
}

/// Ends the mapping at `start`, and on newer runtimes those that follow it within `bytes`.
pub fn unmaps(start: u64, bytes: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        let size_at = |value| {
            call.session.tracker.describe(Handle { kind: Kind::VmmMapping, value }).map(|(_, size)| size)
        };
        let next = |&address: &u64| {
            let next = address.checked_add(size_at(address).filter(|&size| size > 0)?)?;
            (call.runtime.follows(UNMAP_SPANS_MAPPINGS) && next - start < bytes && size_at(next).is_some())
                .then_some(next)
        };
        releases_each(Kind::VmmMapping, std::iter::successors(Some(start), next).collect()).apply(call)
    })
}

pub struct Uses(Handle);

/// Captures no stack unless the handle was released.
#[inline]
pub fn uses(kind: Kind, value: u64) -> Uses {
    Uses(Handle { kind, value })
}

impl Effect for Uses {
    const EARLY: bool = true;
    const MAY_BE_NEEDLESS: bool = true;

    #[inline]
    fn is_needless(&self, session: &Session) -> bool {
        is_nothing(self.0) || session.tracker.is_surely_live(self.0)
    }

    #[inline]
    fn apply(self, call: &mut Call) -> Tracked {
        let Uses(handle) = self;
        if is_nothing(handle) || !call.session.tracker.is_released(handle) {
            return Ok(());
        }
        let origin = call.origin()?;
        if !origin.is_runtime {
            let pending = call.session.tracker.begin_use(handle, origin.place, call.runtime.id)?;
            call.defer(pending);
        }
        Ok(())
    }
}

pub fn uses_each(kind: Kind, values: [u64; 2]) -> impl Effect {
    Before(move |call: &mut Call| values.into_iter().try_for_each(|value| uses(kind, value).apply(call)))
}

/// A pointer is never checked: its address may since have become plain host memory, or lie in a
/// newer block.
pub fn uses_image(resource: Handle) -> impl Effect {
    uses(resource.kind, if resource.kind == Kind::Device { 0 } else { resource.value })
}

pub fn borrows(kind: Kind, value: u64) -> impl Effect {
    OnSuccess(move |call: &mut Call| call.session.tracker.borrow(Handle { kind, value }))
}

pub fn names_pool(pool: u64, device: i32) -> impl Effect {
    OnSuccess(move |call: &mut Call| call.session.tracker.name_pool(pool, call.device(device)))
}

pub fn selects_pool(pool: u64, device: i32) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        call.session.tracker.select_pool(pool, call.device(device));
        Ok(())
    })
}

/// The runtime accepts only 0 for the high-water mark of the bytes in use.
pub fn sets_pool_attribute(pool: u64, attribute: u32) -> impl Effect {
    const USED_HIGH: u32 = 8;
    OnSuccess(
        move |call: &mut Call| {
            if attribute == USED_HIGH { call.session.tracker.reset_high_water(pool) } else { Ok(()) }
        },
    )
}

pub fn resets_device() -> impl Effect {
    OnSuccess(|call: &mut Call| {
        let runtime = call.runtime;
        let frees_pointers = runtime.follows(RESET_FREES_POINTERS);
        let ends = |kind| match kind {
            Kind::Stream => true,
            Kind::Pool => runtime.follows(RESET_ENDS_POOLS),
            Kind::Device | Kind::Ipc => frees_pointers,
            // A texture's or surface's descriptor is pinned memory.
            Kind::Pinned | Kind::Managed | Kind::Registered | Kind::Texture | Kind::Surface => {
                frees_pointers && runtime.device_count() == Some(1)
            }
            _ => false,
        };
        let (place, device) = (call.origin()?.place, call.device(runtime.device_of(0)));
        call.session.tracker.reset(device, place, call.now_ns(), ends)?;
        let tracker = &call.session.tracker;
        call.session.graphs.drop_streams(|value| tracker.is_released(Handle { kind: Kind::Stream, value }));
        Ok(())
    })
}
