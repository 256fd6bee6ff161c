//! Walks the calling thread's native frames.

use std::arch::asm;
use std::mem::offset_of;
use std::ops::Range;

use rustc_hash::FxHashMap;

use super::code::{CallSite, Code, OURS};
use super::memory::{self, Memory};
use super::python::Interpreter;
use super::rule::{Rule, SavedBp};
use super::trail::{Registers, Step, Trail, Word};
use super::{libgcc, loader};
use crate::Tracked;

pub struct Walker {
    /// The result of the last walk.
    pub trail: Trail,
    /// An interpreter that this thread's walks have passed through.
    pub python: Option<Interpreter>,
    /// The last walk reached the outermost frame by plain rules, within the thread's own stack.
    is_reusable: bool,
    thread_stack: Range<usize>,
    generation: u64,
    sites: FxHashMap<usize, CallSite>,
    steps: Vec<Step>,
    /// Callers that libgcc has found ahead of the walk, outermost first.
    from_libgcc: Vec<Registers>,
}

impl Registers {
    /// Good for as long as the function that this is inlined into runs.
    #[inline(always)]
    pub fn here() -> Registers {
        let (ip, sp, bp);
        // SAFETY: it only copies registers.
        unsafe {
            asm!("lea rax, [rip]", "mov rcx, rsp", "mov rdx, rbp",
                out("rax") ip, out("rcx") sp, out("rdx") bp, options(nomem, nostack, preserves_flags));
        }
        Registers { ip, sp, bp }
    }
}

impl Walker {
    pub fn new() -> Walker {
        Walker {
            trail: Trail::default(),
            python: None,
            is_reusable: false,
            thread_stack: memory::thread_stack(),
            generation: loader::generation(),
            sites: FxHashMap::default(),
            steps: Vec::new(),
            from_libgcc: Vec::new(),
        }
    }

    /// Leaves at least the innermost `depth` frames in the trail.
    #[inline]
    pub fn walk(&mut self, code: &Code, start: Registers, depth: usize) -> Tracked {
        loader::catch_up();
        // A walk that finds the modules changed may have gone by stale rules until then.
        for _ in 0..2 {
            if self.generation != loader::generation() {
                self.forget_code();
            }
            self.walk_once(code, start, depth)?;
            if self.generation == loader::generation() {
                break;
            }
        }
        Ok(())
    }

    #[cold]
    fn forget_code(&mut self) {
        self.generation = loader::generation();
        self.sites.clear();
        self.python = None;
        self.is_reusable = false;
    }

    #[inline]
    fn walk_once(&mut self, code: &Code, mut registers: Registers, mut depth: usize) -> Tracked {
        let mut memory = Memory::new(&self.thread_stack, registers.sp);
        if std::mem::take(&mut self.is_reusable) && memory.at_home {
            // SAFETY: that walk and this one are both on the thread's own stack.
            unsafe { self.trail.keep_unchanged(registers.sp) };
        } else {
            self.trail.clear();
        }
        self.steps.clear();
        self.from_libgcc.clear();
        let mut is_plain = true;
        while !self.trail.meets(registers) {
            let site = self.site(code, registers.ip)?;
            let mut step =
                Step { registers, frame: site.frame, uses_bp: false, return_address: None, saved_bp: None };
            let caller = match site.rule {
                Rule::Fixed { size, saved_bp } => {
                    step.read(&mut memory, registers.sp.wrapping_add(size as usize), saved_bp)
                }
                Rule::FramePointer { size, saved_bp } if registers.bp >= registers.sp => {
                    step.uses_bp = true;
                    step.read(&mut memory, registers.bp.wrapping_add(size as usize), saved_bp)
                }
                Rule::Outermost => Some(Registers { ip: 0, ..registers }),
                rule => {
                    is_plain = false;
                    self.unusual_caller(code, rule, registers, &mut memory, depth)
                }
            };
            self.steps.push(step);
            depth -= usize::from(site.frame != OURS);
            match caller {
                Some(caller) if caller.ip != 0 && depth > 0 => registers = caller,
                _ => {
                    is_plain &= caller.is_some_and(|caller| caller.ip == 0);
                    self.trail.clear();
                    break;
                }
            }
        }
        self.trail.extend(&self.steps);
        self.is_reusable = is_plain && memory.at_home;
        Ok(())
    }

    #[inline]
    fn site(&mut self, code: &Code, return_address: usize) -> Tracked<CallSite> {
        match self.sites.get(&return_address) {
            Some(&site) => Ok(site),
            None => self.learn_site(code, return_address),
        }
    }

    #[cold]
    fn learn_site(&mut self, code: &Code, return_address: usize) -> Tracked<CallSite> {
        let site = code.site(return_address)?;
        self.sites.insert(return_address, site);
        self.python = code.python_at(return_address).or(self.python);
        Ok(site)
    }

    #[cold]
    fn unusual_caller(
        &mut self,
        code: &Code,
        rule: Rule,
        frame: Registers,
        memory: &mut Memory,
        depth: usize,
    ) -> Option<Registers> {
        match rule {
            Rule::Signal => interrupted(memory, frame.sp),
            // libgcc does not tell us `rbp`, so after its frames it has to step one more that needs it.
            Rule::FramePointer { saved_bp: below @ 1.., .. } if frame.bp == 0 => {
                let caller = self.ask_libgcc(code, frame, depth)?;
                Some(Registers { bp: memory.word(caller.sp.wrapping_sub(below.into()))?, ..caller })
            }
            Rule::Foreign => self.ask_libgcc(code, frame, depth),
            _ => None,
        }
    }

    /// libgcc starts from the innermost frame each time, so it steps a run of foreign frames at once.
    fn ask_libgcc(&mut self, code: &Code, frame: Registers, depth: usize) -> Option<Registers> {
        if self.from_libgcc.is_empty() {
            libgcc::find_entry(frame.ip)?;
            libgcc::callers_of(frame.sp, |ip, sp| {
                self.from_libgcc.push(Registers { ip, sp, bp: 0 });
                self.from_libgcc.len() < depth
                    && self.site(code, ip).is_ok_and(|site| site.rule == Rule::Foreign)
            });
            self.from_libgcc.reverse();
        }
        self.from_libgcc.pop()
    }
}

impl Step {
    #[inline]
    fn read(&mut self, memory: &mut Memory, caller_sp: usize, saved_bp: SavedBp) -> Option<Registers> {
        let mut read = |below: usize| {
            let address = caller_sp.wrapping_sub(below);
            Some(Word { address, value: memory.word(address)? })
        };
        let ip = self.return_address.insert(read(8)?).value;
        let bp = if saved_bp == 0 {
            self.registers.bp
        } else {
            self.saved_bp.insert(read(saved_bp.into())?).value
        };
        Some(Registers { ip, sp: caller_sp, bp })
    }
}

/// The registers that the kernel saved at `context` when it delivered a signal.
fn interrupted(memory: &mut Memory, context: usize) -> Option<Registers> {
    let saved = context + offset_of!(libc::ucontext_t, uc_mcontext.gregs);
    let mut register = |number: libc::c_int| memory.word(saved + 8 * number as usize);
    // This instruction has not run yet. Every reader steps back by one from a return address.
    let ip = register(libc::REG_RIP)?.wrapping_add(1);
    Some(Registers { ip, sp: register(libc::REG_RSP)?, bp: register(libc::REG_RBP)? })
}
