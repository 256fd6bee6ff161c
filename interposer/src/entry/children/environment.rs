//! What a child's environment needs for the library to load and record, and how that is undone.

use std::ffi::{CStr, CString, c_char};
use std::{ptr, slice};

use hipleak_recording::options::{ASAN_BEHIND_PRELOAD, LIBRARY_NAME, RUN_VARIABLE};

/// We set each of these, or put an item and a colon before its value.
const VARIABLES: [&str; 3] = ["LD_PRELOAD", "ASAN_OPTIONS", RUN_VARIABLE];
/// Tells the child which of [`VARIABLES`] we changed, as a digit with a bit for each.
const CHANGED_VARIABLE: &str = "HIPLEAK_ADDED";

#[derive(Clone, Copy)]
pub struct Environment<'a>(&'a [*const c_char]);

impl<'a> Environment<'a> {
    /// # Safety
    /// `list` is null, or a list of C strings that ends with a null and stays as it is.
    pub unsafe fn at(list: *const *const c_char) -> Environment<'a> {
        if list.is_null() {
            return Environment(&[]);
        }
        // SAFETY: the caller vouches for the list.
        unsafe {
            let length = (0..).take_while(|&index| !(*list.add(index)).is_null()).count();
            Environment(slice::from_raw_parts(list, length))
        }
    }

    /// # Safety
    /// The process's environment stays as it is.
    pub unsafe fn current() -> Environment<'a> {
        // SAFETY: libc keeps such a list.
        unsafe { Environment::at(libc::environ.cast()) }
    }

    /// The position and value of the last entry of that name, which is the one that the loader obeys.
    fn find(self, name: &str) -> Option<(usize, &'a [u8])> {
        self.0.iter().enumerate().rev().find_map(|(position, &entry)| {
            // SAFETY: the entries are C strings.
            let entry = unsafe { CStr::from_ptr(entry) }.to_bytes();
            Some((position, entry.strip_prefix(name.as_bytes())?.strip_prefix(b"=")?))
        })
    }
}

pub struct ChildVariables {
    pub library: CString,
    pub run_options: Vec<u8>,
}

impl ChildVariables {
    pub fn missing_from<'a>(&'a self, asked: Environment<'a>) -> Option<Additions<'a>> {
        let [preloads, asan_options, run_options] = VARIABLES.map(|name| Some(asked.find(name)?.1));
        // That is how a user leaves a process out.
        if run_options.is_some_and(<[u8]>::is_empty) {
            return None;
        }
        let library = self.library.as_bytes();
        let is_library = |path: &[u8]| {
            path == library || path.rsplit(|&byte| byte == b'/').next() == Some(LIBRARY_NAME.as_bytes())
        };
        let asan = ASAN_BEHIND_PRELOAD.as_bytes();
        let items = [
            (!items_of(preloads).any(is_library)).then_some(library),
            (!items_of(asan_options).any(|option| option == asan)).then_some(asan),
            run_options.is_none().then_some(&self.run_options[..]),
        ];
        items.iter().any(Option::is_some).then_some(Additions { asked, items })
    }
}

fn items_of(list: Option<&[u8]>) -> impl Iterator<Item = &[u8]> {
    list.unwrap_or_default().split(|byte| b": ".contains(byte))
}

pub struct Additions<'a> {
    asked: Environment<'a>,
    /// What each of [`VARIABLES`] is to begin with.
    items: [Option<&'a [u8]>; 3],
}

impl<'a> Additions<'a> {
    /// Each entry that we write, in parts, with the position of the one that it replaces.
    pub fn entries(&self) -> impl Iterator<Item = (Option<usize>, [&'a [u8]; 5])> {
        let changed = self.items.iter().rev().fold(0, |bits, item| bits * 2 + usize::from(item.is_some()));
        let items = VARIABLES.into_iter().zip(self.items).filter_map(|(name, item)| Some((name, item?)));
        items.chain([(CHANGED_VARIABLE, &b"01234567"[changed..=changed])]).map(|(name, item)| {
            let asked = self.asked.find(name);
            let (colon, rest) = asked.map_or((&b""[..], &b""[..]), |(_, value)| (b":", value));
            (asked.map(|(position, _)| position), [name.as_bytes(), b"=", item, colon, rest])
        })
    }

    fn list_words(&self) -> usize {
        self.asked.0.len() + self.entries().count() + 1
    }

    pub fn words_needed(&self) -> usize {
        let entry_bytes =
            |(_, parts): (_, [&[u8]; 5])| parts.iter().map(|part| part.len()).sum::<usize>() + 1;
        self.list_words() + self.entries().map(entry_bytes).sum::<usize>().div_ceil(size_of::<usize>())
    }

    /// Lays the new environment out in `words`, which are zero and as many as are needed.
    pub fn build_in(&self, words: &mut [usize]) -> *const *const c_char {
        let (list, text) = words.split_at_mut(self.list_words());
        // SAFETY: any bytes are valid words, and the other way round.
        let (_, mut text, _) = unsafe { text.align_to_mut::<u8>() };
        list.iter_mut().zip(self.asked.0).for_each(|(slot, entry)| *slot = entry.expose_provenance());
        let mut free_positions = self.asked.0.len()..;
        for (replaced, parts) in self.entries() {
            let position = replaced.or_else(|| free_positions.next()).unwrap_or_default();
            list[position] = text.as_ptr().expose_provenance();
            for part in parts.into_iter().chain([&b"\0"[..]]) {
                let (place, rest) = text.split_at_mut(part.len());
                place.copy_from_slice(part);
                text = rest;
            }
        }
        list.as_ptr().cast()
    }
}

/// Leaves the environment that the parent asked for. It works in place, since `main` gets the same
/// list, and since a shell has an `unsetenv` of its own.
///
/// # Safety
/// Nothing else uses the environment meanwhile.
pub unsafe fn take_additions_out() {
    // SAFETY: the caller vouches for it.
    let Some((_, &[digit, ..])) = unsafe { Environment::current() }.find(CHANGED_VARIABLE) else { return };
    let changed = VARIABLES.into_iter().enumerate().filter(|(bit, _)| digit >> bit & 1 == 1);
    for name in changed.map(|(_, name)| name).chain([CHANGED_VARIABLE]) {
        // SAFETY: the list and the entries that came through `exec` are writable, and each range
        // lies inside one of them. The zeros keep `/proc/PID/environ` true.
        unsafe {
            let environment = Environment::current();
            let Some((position, value)) = environment.find(name) else { continue };
            let (length, colon) = (value.len(), value.iter().position(|&byte| byte == b':'));
            let later_entries = environment.0.len() - position;
            let slot = libc::environ.add(position);
            let value = (*slot).add(name.len() + 1);
            // Colons are part of run's options, which we only ever set whole.
            if let Some(added) = colon.filter(|_| name != RUN_VARIABLE).map(|colon| colon + 1) {
                ptr::copy(value.add(added), value, length - added);
                value.add(length - added).write_bytes(0, added);
            } else {
                (*slot).write_bytes(0, name.len() + 1 + length);
                ptr::copy(slot.add(1), slot, later_entries);
            }
        }
    }
}
