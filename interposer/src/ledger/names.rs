//! The kernel keeps a block for as long as any name leads to it.
//!
//! Some builds of HSA give a physical block a name in DRM as they make it, and give up KFD's at once.

use std::ffi::c_int;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Kfd(u64),
    /// A render node's descriptor, and a handle in it.
    Drm(c_int, u32),
}

#[derive(Default)]
pub struct Names {
    blocks: FxHashMap<Name, u64>,
    /// How many names a block has beyond its first.
    aliases: FxHashMap<u64, u32>,
    last_block: u64,
}

impl Names {
    pub fn new_block(&mut self, name: Name) -> u64 {
        self.last_block += 1;
        self.blocks.insert(name, self.last_block);
        self.last_block
    }

    pub fn add_alias(&mut self, name: Name, block: u64) {
        if self.blocks.insert(name, block) != Some(block) {
            *self.aliases.entry(block).or_default() += 1;
        }
    }

    pub fn is_last_name_of(&self, name: Name, block: u64) -> bool {
        self.blocks.get(&name) == Some(&block) && !self.aliases.contains_key(&block)
    }

    /// Returns the block, if that has ended it.
    pub fn remove(&mut self, name: Name) -> Option<u64> {
        let block = self.blocks.remove(&name)?;
        match self.aliases.remove(&block) {
            None => return Some(block),
            Some(1) => {}
            Some(more) => drop(self.aliases.insert(block, more - 1)),
        }
        None
    }
}
