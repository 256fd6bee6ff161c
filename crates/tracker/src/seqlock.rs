//! A lock among our threads, with a counter in the recording for readers in other processes.

use std::ops::{Deref, DerefMut};
use std::sync::atomic::{AtomicU64, Ordering, fence};

use parking_lot::{Mutex, MutexGuard};

/// Aligned so that no two share a pair of cache lines.
#[repr(align(128))]
pub struct Seqlock<T> {
    state: Mutex<T>,
    /// Odd during a change.
    changes: &'static AtomicU64,
}

pub struct Change<'a, T> {
    state: MutexGuard<'a, T>,
    changes: &'static AtomicU64,
}

impl<T> Seqlock<T> {
    pub fn new(state: T, changes: &'static AtomicU64) -> Seqlock<T> {
        Seqlock { state: Mutex::new(state), changes }
    }

    /// For work that leaves the recording as it is.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.state.lock()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.state.try_lock()
    }

    #[inline]
    pub fn change(&self) -> Change<'_, T> {
        self.begin(self.state.lock())
    }

    #[inline]
    pub fn try_change(&self) -> Option<Change<'_, T>> {
        self.state.try_lock().map(|state| self.begin(state))
    }

    #[inline]
    fn begin<'a>(&self, state: MutexGuard<'a, T>) -> Change<'a, T> {
        self.changes.store(self.changes.load(Ordering::Relaxed) + 1, Ordering::Relaxed);
        fence(Ordering::Release);
        Change { state, changes: self.changes }
    }
}

impl<T> Drop for Change<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.changes.store(self.changes.load(Ordering::Relaxed) + 1, Ordering::Release);
    }
}

impl<T> Deref for Change<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        &self.state
    }
}

impl<T> DerefMut for Change<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        &mut self.state
    }
}
