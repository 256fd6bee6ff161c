//! What is known of each return address. It holds until the loader next adds or removes a module.
//!
//! No lock of ours is held while the loader's is taken, since constructors call HIP under that one.

use hipleak_recording::RawFrame;
use hipleak_recording::Tracked;
use hipleak_recording::journal::Journal;
use hipleak_sys::elf::for_each_object;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::loader;
use crate::modules::{LoadedModule, Modules};
use crate::python::Interpreter;
use crate::rule::{Form, Rule};

#[derive(Clone, Copy)]
pub struct CallSite {
    /// A [`RawFrame`] as a word, or [`OURS`]. Unlike the address, it means the same after an unload.
    pub frame: u64,
    pub rule: Rule,
}

/// The end of a stack.
impl Default for CallSite {
    fn default() -> CallSite {
        CallSite { frame: OURS, rule: Form::Outermost.into() }
    }
}

/// Stands for a frame of this library, which no stack shows.
pub const OURS: u64 = 0;

pub struct CallSites {
    modules: Modules,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    generation: u64,
    sites: FxHashMap<usize, CallSite>,
    python: Option<Interpreter>,
}

impl CallSites {
    pub fn new(journal: &'static Journal) -> CallSites {
        CallSites { modules: Modules::new(journal), known: Mutex::default() }
    }

    /// The address must be from the calling thread's stack, which keeps its module loaded.
    pub fn site(&self, return_address: usize) -> Tracked<CallSite> {
        if let Some(&site) = self.known.lock().current().sites.get(&return_address) {
            return Ok(site);
        }
        let site = self.learn(return_address)?;
        self.known.lock().current().sites.insert(return_address, site);
        Ok(site)
    }

    /// The Python interpreter that holds the address, once [`Self::site`] has been asked about it.
    pub fn python_at(&self, return_address: usize) -> Option<Interpreter> {
        self.known.lock().python.filter(|python| python.contains(return_address))
    }

    /// Names another thread's return addresses, without reading their code, which may be gone.
    pub fn frames(&self, return_addresses: &[usize]) -> Tracked<Vec<u64>> {
        let mut frames = Vec::new();
        for &address in return_addresses {
            let mut found = None;
            for_each_object(|object| {
                let holds_it = object.addresses().contains(&address.wrapping_sub(1));
                found = (holds_it && !object.is_ours()).then(|| LoadedModule::of(object));
                !holds_it
            });
            if let Some(loaded) = found {
                let offset = address.wrapping_sub(loaded.bias) as u64;
                frames.push(RawFrame::Native { module: self.modules.id(&loaded)?, offset }.to_word());
            }
        }
        Ok(frames)
    }

    fn learn(&self, return_address: usize) -> Tracked<CallSite> {
        // Some fibers end their stack so.
        if return_address == 0 {
            return Ok(CallSite::default());
        }
        let (mut found, mut is_ours, mut python) = (None, false, None);
        for_each_object(|object| {
            if object.addresses().contains(&return_address.wrapping_sub(1)) {
                is_ours = object.is_ours();
                found = Some(LoadedModule::of(object));
                python = Interpreter::in_object(object);
            }
            loader::follow(object);
            found.is_none()
        });
        let Some(loaded) = found else {
            let frame = RawFrame::Unmapped { address: return_address as u64 };
            return Ok(CallSite { frame: frame.to_word(), rule: Form::Foreign.into() });
        };
        if python.is_some() {
            self.known.lock().current().python = python;
        }
        let frame = if is_ours {
            OURS
        } else {
            let offset = return_address.wrapping_sub(loaded.bias) as u64;
            RawFrame::Native { module: self.modules.id(&loaded)?, offset }.to_word()
        };
        Ok(CallSite { frame, rule: Rule::at(return_address) })
    }
}

impl Known {
    fn current(&mut self) -> &mut Known {
        let now = loader::generation();
        if self.generation != now {
            *self = Known { generation: now, ..Known::default() };
        }
        self
    }
}
