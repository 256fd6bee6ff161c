//! The verbs of a table. Each turns a call's arguments into events for the tracker.

use hipleak_recording::kind::Kind;
use hipleak_recording::{Effort, Tracked};
use hipleak_tracker::{Creation, Hold, Provenance, Release, Tracker};

use super::SUCCESS;
use super::call::{Call, Origin};
use super::graphs::MemoryNode;
use super::runtime::Runtime;
use crate::session::Session;

/// Its arguments are evaluated only when it is applied, so a row can read what the call stored.
pub trait Effect {
    /// It is applied before the real function, and not after.
    const EARLY: bool = false;
    const CREATES: bool = false;
    /// It has an `is_needless` of its own.
    const MAY_BE_NEEDLESS: bool = false;
    /// What the call adds to the program's work, along which growth is judged.
    const EFFORT: Option<Effort> = None;

    fn acts_on(call: &Call) -> bool {
        call.status == SUCCESS
    }

    /// Whether applying it would do nothing. It runs unguarded, so it takes no lock and cannot panic.
    fn is_needless(&self, _: &Session, _: &Runtime) -> bool {
        false
    }

    fn apply(self, call: &mut Call) -> Tracked;
}

#[inline]
pub fn creates<E: Effect>(_: impl FnOnce() -> E) -> bool {
    E::CREATES
}

#[inline]
pub fn effort<E: Effect>(_: impl FnOnce() -> E) -> Option<Effort> {
    E::EFFORT
}

#[inline]
pub fn is_needless<E: Effect>(session: &Session, runtime: &Runtime, effect: impl FnOnce() -> E) -> bool {
    E::MAY_BE_NEEDLESS && effect().is_needless(session, runtime)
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
    if !E::EARLY && E::acts_on(call) { effect().apply(call) } else { Ok(()) }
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

/// It only tells [`super::intercept`] what to count.
struct Counted<const EFFORT: usize>;

impl<const EFFORT: usize> Effect for Counted<EFFORT> {
    const MAY_BE_NEEDLESS: bool = true;
    const EFFORT: Option<Effort> = Effort::from_repr(EFFORT);

    fn is_needless(&self, _: &Session, _: &Runtime) -> bool {
        true
    }

    fn apply(self, _: &mut Call) -> Tracked {
        Ok(())
    }
}

pub fn launches() -> impl Effect {
    Counted::<{ Effort::Launch as usize }>
}

/// Also a fill, and the reading of events' times.
pub fn copies() -> impl Effect {
    Counted::<{ Effort::Copy as usize }>
}

/// Never a query, since the number of those depends on timing.
pub fn waits() -> impl Effect {
    Counted::<{ Effort::Other as usize }>
}

/// A handle as a row names it. The runtime is that of the call.
#[derive(Clone, Copy)]
pub struct Named {
    pub kind: Kind,
    pub value: u64,
}

pub fn named(kind: Kind, value: u64) -> Named {
    Named { kind, value }
}

#[inline]
fn is_nothing(runtime: &Runtime, handle: Named) -> bool {
    handle.value == 0 || handle.kind == Kind::Stream && runtime.owns_stream(handle.value)
}

#[derive(Clone, Copy)]
pub struct Acquires {
    handle: Named,
    bytes: u64,
    provenance: Provenance,
    parent: Option<(Named, Hold)>,
    references: u32,
    device: Option<i32>,
    stream: u64,
    applies: bool,
    may_be_live: bool,
}

#[inline]
pub fn acquires(kind: Kind, value: u64) -> Acquires {
    let handle = Named { kind, value };
    Acquires {
        handle,
        bytes: 0,
        provenance: Provenance::Alone,
        parent: None,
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

    pub fn holds(self, parent: Named, hold: Hold) -> Acquires {
        Acquires { parent: Some((parent, hold)), ..self }
    }

    /// A block from the given pool, or else from the one selected on the stream's device.
    pub fn in_stream_order(self, stream: u64, pool: Option<u64>) -> Acquires {
        Acquires { stream, provenance: pool.map_or(Provenance::CurrentPool, Provenance::Pool), ..self }
    }

    pub fn on_device(self, ordinal: i32) -> Acquires {
        Acquires { device: Some(ordinal), ..self }
    }

    pub fn on_device_of(self, stream: u64) -> Acquires {
        Acquires { stream, ..self }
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

    fn acts_on(call: &Call) -> bool {
        call.status == SUCCESS || call.status == call.runtime.table.conventions.out_of_memory
    }

    #[inline(always)]
    fn apply(self, call: &mut Call) -> Tracked {
        let (origin, session, runtime) = (call.origin()?, call.session, call.runtime);
        let handle = runtime.handle(self.handle);
        if !origin.is_programs()
            || !self.applies
            || self.may_be_live && session.tracker.describe(handle).is_some()
        {
            return Ok(());
        }
        if call.status == SUCCESS {
            call.runtime.inquiries.created(call, handle)?;
        }
        let ordinal = self.device.unwrap_or_else(|| call.device_of(self.stream));
        let Acquires { bytes, provenance, parent, references, .. } = self;
        let provenance =
            parent.map_or(provenance, |(parent, hold)| Provenance::Parent(runtime.handle(parent), hold));
        let rules = runtime.rules(handle.kind);
        let (place, device, scope) = (origin.place, call.device(ordinal), call.thread.scope.get());
        let creation = Creation {
            handle,
            rules,
            bytes,
            provenance,
            references,
            place,
            device,
            scope,
            now_ns: call.now_ns(),
        };
        if call.status != SUCCESS || handle.value == 0 {
            // A runtime may report success when a pool runs out of memory.
            return if call.status != SUCCESS || bytes > 0 {
                session.tracker.ran_out(&call.thread.caller, &creation)
            } else {
                Ok(())
            };
        }
        let node = MemoryNode::Allocates { pointer: handle.value, bytes, device: ordinal };
        if call.runtime.graphs.capture(self.stream, node, place, scope) {
            return Ok(());
        }
        session.tracker.acquire(&call.thread.caller, &creation).map(drop)
    }
}

/// One for each value in an array.
pub fn acquires_each(kind: Kind, values: Vec<u64>, parent: Kind) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        let acquire =
            |value| acquires(kind, value).holds(Named { kind: parent, value }, Hold::Refers).apply(call);
        values.into_iter().try_for_each(acquire)
    })
}

/// A level of a mipmapped array, which the program must release.
pub fn acquires_view(view: u64, mipmap: u64, hold: Hold) -> impl Effect {
    struct View(Acquires);

    impl Effect for View {
        const CREATES: bool = true;

        fn apply(self, call: &mut Call) -> Tracked {
            if call.session.options.views {
                self.0.apply(call)
            } else {
                borrows(Kind::View, self.0.handle.value).apply(call)
            }
        }
    }

    View(acquires(Kind::View, view).holds(named(Kind::Mipmap, mipmap), hold))
}

#[derive(Clone, Copy)]
pub struct Releases {
    handle: Named,
    references: u32,
    stream: u64,
    applies: bool,
    strict: bool,
    needs_parent: bool,
    may_be_unseen: bool,
}

#[inline]
pub fn releases(kind: Kind, value: u64) -> Releases {
    Releases {
        handle: Named { kind, value },
        references: 1,
        stream: 0,
        applies: true,
        strict: true,
        needs_parent: false,
        may_be_unseen: false,
    }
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

    /// The call reaches into the parent, which only a pin keeps alive.
    pub fn needs_parent(self) -> Releases {
        Releases { needs_parent: true, ..self }
    }

    /// The runtime also makes such handles in private, so only its refusal shows a mistake.
    pub fn may_be_unseen(self) -> Releases {
        Releases { may_be_unseen: true, ..self }
    }

    /// It is no mistake where the handle is not live.
    pub fn if_live(self) -> Releases {
        Releases { strict: false, ..self }
    }
}

impl Effect for Releases {
    const EARLY: bool = true;

    #[inline(always)]
    fn apply(self, call: &mut Call) -> Tracked {
        if !self.applies
            || is_nothing(call.runtime, self.handle)
            || call.runtime.graphs.is_capturing(self.stream)
        {
            return Ok(());
        }
        // A callback that ends by releasing a handle looks like the runtime calling itself, so
        // such a release counts, and only its misuse does not.
        let origin = call.origin()?;
        let is_usual = !self.needs_parent && !call.runtime.rules(self.handle.kind).keeps_vram;
        if is_usual && call.claim(self.handle, origin.place) { Ok(()) } else { self.begin_any(call, origin) }
    }
}

impl Releases {
    #[inline(never)]
    fn begin_any(self, call: &mut Call, origin: Origin) -> Tracked {
        let pending = call.session.tracker.begin_release(
            &call.thread.caller,
            &Release {
                handle: call.runtime.handle(self.handle),
                rules: call.runtime.rules(self.handle.kind),
                references: self.references,
                place: origin.place,
                strict: self.strict && !origin.is_runtime,
                needs_parent: self.needs_parent,
            },
        )?;
        call.may_be_unseen |= self.may_be_unseen;
        call.defer(pending);
        Ok(())
    }
}

pub fn releases_each(kind: Kind, values: Vec<u64>) -> impl Effect {
    Before(move |call: &mut Call| values.into_iter().try_for_each(|value| releases(kind, value).apply(call)))
}

/// `start`, and those of the mappings that follow it within `bytes`.
pub fn mappings_from(call: &Call, start: u64, bytes: u64) -> Vec<u64> {
    let size_at = |value| {
        call.session
            .tracker
            .describe(call.runtime.handle(named(Kind::VmmMapping, value)))
            .map(|mapping| mapping.bytes)
    };
    let next = |&address: &u64| {
        let next = address.checked_add(size_at(address).filter(|&size| size > 0)?)?;
        (next - start < bytes && size_at(next).is_some()).then_some(next)
    };
    std::iter::successors(Some(start), next).collect()
}

/// Ends the mapping at `start`, and those that follow it within `bytes`.
pub fn unmaps(start: u64, bytes: u64) -> impl Effect {
    Before(move |call: &mut Call| {
        releases_each(Kind::VmmMapping, mappings_from(call, start, bytes)).apply(call)
    })
}

pub struct Uses(Named);

/// Captures no stack unless the handle was released.
#[inline]
pub fn uses(kind: Kind, value: u64) -> Uses {
    Uses(Named { kind, value })
}

impl Effect for Uses {
    const EARLY: bool = true;
    const MAY_BE_NEEDLESS: bool = true;

    #[inline]
    fn is_needless(&self, session: &Session, runtime: &Runtime) -> bool {
        is_nothing(runtime, self.0) || session.tracker.is_surely_live(runtime.handle(self.0))
    }

    #[inline]
    fn apply(self, call: &mut Call) -> Tracked {
        let Uses(handle) = self;
        if is_nothing(call.runtime, handle) || !call.session.tracker.is_released(call.runtime.handle(handle))
        {
            return Ok(());
        }
        let origin = call.origin()?;
        if !origin.is_runtime {
            let pending = call.session.tracker.begin_use(call.runtime.handle(handle), origin.place)?;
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
pub fn uses_image(resource: Named) -> impl Effect {
    uses(resource.kind, if resource.kind == Kind::Device { 0 } else { resource.value })
}

/// For what cannot fail.
fn tells(tell: impl FnOnce(&Tracker, &Call)) -> impl Effect {
    OnSuccess(move |call: &mut Call| {
        tell(&call.session.tracker, call);
        Ok(())
    })
}

pub fn borrows(kind: Kind, value: u64) -> impl Effect {
    tells(move |tracker, call| {
        if value != 0 {
            tracker.borrow(call.runtime.handle(named(kind, value)))
        }
    })
}

pub fn names_pool(pool: u64, device: i32) -> impl Effect {
    tells(move |tracker, call| {
        tracker.name_pool(call.runtime.handle(named(Kind::Pool, pool)), call.device(device))
    })
}

pub fn selects_pool(pool: u64, device: i32) -> impl Effect {
    tells(move |tracker, call| {
        tracker.select_pool(call.runtime.handle(named(Kind::Pool, pool)), call.device(device))
    })
}

/// Sets a pool's high-water mark to 0, the only value that a runtime accepts for it.
pub fn resets_high_water(pool: u64, applies: bool) -> impl Effect {
    tells(move |tracker, call| {
        if applies {
            tracker.reset_high_water(call.runtime.handle(named(Kind::Pool, pool)))
        }
    })
}
