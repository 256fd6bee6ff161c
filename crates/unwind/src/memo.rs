//! A thread's memory of answers that it could ask for again.
//!
//! Each frame of a walk waits for the lookup of the one before, so latency is what counts, and a
//! hit here is one load.

/// A thread forgets everything when it knows this much.
const MAX_ENTRIES: usize = 32 << 10;
const FIRST_SLOTS: usize = 256;

/// Adds a word to a hash.
#[inline]
pub fn mixed(hash: u64, word: u64) -> u64 {
    let product = u128::from(hash.rotate_left(23) ^ word) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

pub trait Key: Copy + Eq {
    /// Marks a free slot. Its answer is the default one.
    const NONE: Self;

    /// Its low bits must be well spread.
    fn spread(self) -> usize;
}

/// An address.
impl Key for usize {
    const NONE: usize = usize::MAX;

    #[inline]
    fn spread(self) -> usize {
        self ^ self >> 9
    }
}

/// A hash.
impl Key for u64 {
    const NONE: u64 = u64::MAX;

    #[inline]
    fn spread(self) -> usize {
        self as usize
    }
}

pub struct Memo<K, V> {
    /// A power of two of them, at most half in use.
    slots: Box<[(K, V)]>,
    used: usize,
}

impl<K: Key, V: Copy + Default> Default for Memo<K, V> {
    fn default() -> Self {
        Memo::with_slots(FIRST_SLOTS)
    }
}

impl<K: Key, V: Copy + Default> Memo<K, V> {
    fn with_slots(count: usize) -> Self {
        Memo { slots: vec![(K::NONE, V::default()); count].into(), used: 0 }
    }

    #[inline]
    pub fn get(&self, key: K) -> Option<&V> {
        let mut at = key.spread();
        loop {
            match &self.slots[at & (self.slots.len() - 1)] {
                (known, value) if *known == key => return Some(value),
                (known, _) if *known == K::NONE => return None,
                _ => at = at.wrapping_add(1),
            }
        }
    }

    /// The key must be new.
    #[cold]
    pub fn insert(&mut self, key: K, value: V) {
        if self.used == MAX_ENTRIES {
            *self = Memo::default();
        } else if 2 * self.used == self.slots.len() {
            let full = std::mem::replace(self, Memo::with_slots(2 * self.slots.len()));
            let known = full.slots.into_iter().filter(|&(key, _)| key != K::NONE);
            known.for_each(|(key, value)| self.insert(key, value));
        }
        let mask = self.slots.len() - 1;
        let mut at = key.spread() & mask;
        while self.slots[at].0 != K::NONE {
            at = (at + 1) & mask;
        }
        self.slots[at] = (key, value);
        self.used += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_keeps_every_answer_up_to_its_bound() {
        let mut memo = Memo::default();
        for key in 0..MAX_ENTRIES {
            assert_eq!(memo.get(key), None);
            memo.insert(key, !key);
        }
        assert!((0..MAX_ENTRIES).all(|key| memo.get(key) == Some(&!key)));
        memo.insert(MAX_ENTRIES, 7);
        assert_eq!((memo.get(0), memo.get(MAX_ENTRIES), memo.slots.len()), (None, Some(&7), FIRST_SLOTS));
    }
}
