//! The kernel keeps a block for as long as any name leads to it.
//!
//! Some builds of HSA give a physical block a name in DRM as they make it, and give up KFD's at once.
//! That of ROCm 7.2 names a block there when it is exported for IPC, and never gives the name up.
//! And a program may export a block as a descriptor, whose closing nobody tells us of.

use std::ffi::c_int;

use rustc_hash::FxHashMap;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Name {
    Kfd(u64),
    /// A render node's descriptor, and a handle in it.
    Drm(c_int, u32),
    Descriptor(c_int),
}

/// A device and an inode.
pub type File = (u64, u64);

#[derive(Default)]
pub struct Names {
    blocks: FxHashMap<Name, u64>,
    /// How many names a block has beyond its first.
    aliases: FxHashMap<u64, u32>,
    last_block: u64,
    /// The file that each of those descriptors stands for.
    files: FxHashMap<c_int, File>,
    /// The same, where the runtime has freed the block. Only these are looked at.
    last_files: FxHashMap<c_int, File>,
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

    pub fn block(&self, name: Name) -> Option<u64> {
        self.blocks.get(&name).copied()
    }

    pub fn add_descriptor(&mut self, descriptor: c_int, block: u64) {
        if let Some(file) = file_of(descriptor) {
            self.files.insert(descriptor, file);
            self.add_alias(Name::Descriptor(descriptor), block);
        }
    }

    /// The descriptor has been opened anew. Returns the block, if that shows its end.
    pub fn reuse(&mut self, descriptor: c_int) -> Option<u64> {
        self.files.remove(&descriptor).or(self.last_files.remove(&descriptor))?;
        self.remove(Name::Descriptor(descriptor))
    }

    /// The runtime has given up a name of the block. Returns whether only descriptors keep it now.
    pub fn leave_to_descriptors(&mut self, block: u64) -> bool {
        let is_its = |&descriptor: &c_int| self.blocks.get(&Name::Descriptor(descriptor)) == Some(&block);
        let names = 1 + self.aliases.get(&block).copied().unwrap_or(0) as usize;
        let are_all = self.files.keys().filter(|descriptor| is_its(descriptor)).count() == names;
        if are_all {
            self.last_files.extend(self.files.extract_if(|descriptor, _| is_its(descriptor)));
        }
        are_all
    }

    /// Returns the blocks that have ended with their descriptors.
    pub fn remove_closed(&mut self) -> Vec<u64> {
        let closed = self.last_files.extract_if(|&descriptor, file| file_of(descriptor) != Some(*file));
        Vec::from_iter(closed)
            .into_iter()
            .filter_map(|(descriptor, _)| self.remove(Name::Descriptor(descriptor)))
            .collect()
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

pub fn file_of(descriptor: c_int) -> Option<File> {
    hipleak_sys::sandbox::file_status(descriptor).map(|file| (file.st_dev, file.st_ino))
}
