//! Walks the calling thread's native frames.

use std::arch::asm;
use std::mem::offset_of;
use std::ops::Range;

use hipleak_recording::Tracked;

use crate::code::{CallSite, CallSites, OURS};
use crate::last_stack::{LastStack, PassedFrame, Registers};
use crate::memo::Memo;
use crate::memory::{self, Memory};
use crate::python::Interpreter;
use crate::rule::{Form, Rule};
use crate::{libgcc, loader};

pub struct Walker {
    /// The result of the last walk.
    pub last_stack: LastStack,
    /// An interpreter that this thread's walks have passed through.
    pub python: Option<Interpreter>,
    /// The last walk reached the outermost frame by plain rules, within the thread's own stack.
    is_reusable: bool,
    thread_stack: Range<usize>,
    generation: u64,
    sites: Memo<usize, CallSite>,
    steps: Vec<PassedFrame>,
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
            last_stack: LastStack::default(),
            python: None,
            is_reusable: false,
            thread_stack: memory::thread_stack(),
            generation: loader::generation(),
            sites: Memo::default(),
            steps: Vec::new(),
            from_libgcc: Vec::new(),
        }
    }

    /// Leaves at least the innermost `depth` frames in the last stack.
    #[inline(always)]
    pub fn walk(&mut self, code: &CallSites, start: Registers, depth: usize) -> Tracked {
        loader::catch_up();
        let is_current = self.generation == loader::generation();
        if !(self.is_reusable && is_current && self.thread_stack.contains(&start.sp)) {
            self.last_stack.clear();
            return self.walk_on(code, start, depth);
        }
        let start = self.caller_of_ours(start).unwrap_or(start);
        // SAFETY: the last walk and this one are both on the thread's own stack.
        unsafe { self.last_stack.refresh(start.sp, &self.sites) };
        if self.last_stack.meets(start) { Ok(()) } else { self.walk_on(code, start, depth) }
    }

    /// Each hook has a frame of another size. Left out of the last stack, it spoils no walk after it.
    #[inline(always)]
    fn caller_of_ours(&self, Registers { ip, sp, bp }: Registers) -> Option<Registers> {
        let rule =
            self.sites.get(ip).filter(|site| site.frame == OURS && site.rule.form == Form::Fixed)?.rule;
        let sp = sp + rule.size as usize;
        // SAFETY: the frame is a live one of ours, and by its rule both words lie in it.
        let word = |below: usize| unsafe { ((sp - below) as *const usize).read() };
        Some(Registers {
            ip: word(8),
            sp,
            bp: if rule.saved_bp == 0 { bp } else { word(rule.saved_bp.into()) },
        })
    }

    /// Steps until it meets the last stack, which is empty or refreshed.
    #[inline(never)]
    fn walk_on(&mut self, code: &CallSites, start: Registers, depth: usize) -> Tracked {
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
        self.sites = Memo::default();
        self.python = None;
        self.last_stack.clear();
    }

    #[inline]
    fn walk_once(&mut self, code: &CallSites, start: Registers, mut depth: usize) -> Tracked {
        let Registers { mut ip, mut sp, mut bp } = start;
        let mut memory = Memory::new(&self.thread_stack, sp);
        self.is_reusable = false;
        self.steps.clear();
        self.from_libgcc.clear();
        let (mut is_plain, mut any_uses_bp) = (true, false);
        let is_whole = loop {
            Registers { ip, sp, bp } =
                self.stride(Registers { ip, sp, bp }, memory.readable_end(sp), &mut depth);
            if sp >= self.last_stack.nearest_sp() && self.last_stack.meets(Registers { ip, sp, bp }) {
                break true;
            }
            let Some(&site) = self.sites.get(ip) else {
                self.learn_site(code, ip)?;
                continue;
            };
            let CallSite { frame, rule } = site;
            let uses_bp = rule.form == Form::FramePointer;
            any_uses_bp |= uses_bp;
            let caller_sp = if uses_bp { bp } else { sp }.wrapping_add(rule.size as usize);
            let saved_bp_at =
                if rule.saved_bp == 0 { 0 } else { caller_sp.wrapping_sub(rule.saved_bp.into()) };
            self.steps.push(PassedFrame { registers: Registers { ip, sp, bp }, site, saved_bp_at });
            depth -= usize::from(frame != OURS);
            if rule.form == Form::Outermost || depth == 0 {
                self.last_stack.clear();
                break depth > 0;
            }
            let caller = if rule.form == Form::Fixed || uses_bp && bp >= sp {
                let bp = if saved_bp_at == 0 { Some(bp) } else { memory.word(saved_bp_at) };
                memory.word(caller_sp.wrapping_sub(8)).zip(bp).map(|(ip, bp)| (ip, caller_sp, bp))
            } else {
                is_plain = false;
                self.unusual_caller(code, rule, Registers { ip, sp, bp }, depth)
                    .map(|caller| (caller.ip, caller.sp, caller.bp))
            };
            let Some(caller) = caller else {
                self.last_stack.clear();
                break false;
            };
            (ip, sp, bp) = caller;
        };
        self.last_stack.extend(&self.steps, any_uses_bp);
        self.is_reusable = is_whole && is_plain && memory.at_home;
        Ok(())
    }

    /// Steps over known frames of a fixed size, which are most, with less work than the general
    /// loop. It stops short of anything else: the last stack, the last frame allowed, or `readable_end`.
    #[inline(always)]
    fn stride(&mut self, from: Registers, readable_end: usize, depth: &mut usize) -> Registers {
        let Registers { mut ip, mut sp, mut bp } = from;
        let (trail_sp, mut taken, mut left) = (self.last_stack.nearest_sp(), self.steps.len(), *depth);
        for step in self.steps.spare_capacity_mut() {
            if sp >= trail_sp || left == 1 {
                break;
            }
            let Some(&CallSite { frame, rule }) = self.sites.get(ip) else { break };
            let caller_sp = sp.wrapping_add(rule.size as usize);
            if rule.form != Form::Fixed || !(sp..=readable_end).contains(&caller_sp) {
                break;
            }
            let saved_bp_at = if rule.saved_bp == 0 { 0 } else { caller_sp - usize::from(rule.saved_bp) };
            step.write(PassedFrame {
                registers: Registers { ip, sp, bp },
                site: CallSite { frame, rule },
                saved_bp_at,
            });
            (taken, left) = (taken + 1, left - usize::from(frame != OURS));
            // SAFETY: by a fixed rule, both words lie in the frame, all of which is readable.
            let word = |address: usize| unsafe { (address as *const usize).read_unaligned() };
            (ip, sp, bp) =
                (word(caller_sp - 8), caller_sp, if saved_bp_at == 0 { bp } else { word(saved_bp_at) });
        }
        // SAFETY: that many steps are written.
        unsafe { self.steps.set_len(taken) };
        *depth = left;
        Registers { ip, sp, bp }
    }

    #[cold]
    fn learn_site(&mut self, code: &CallSites, return_address: usize) -> Tracked<CallSite> {
        if let Some(&site) = self.sites.get(return_address) {
            return Ok(site);
        }
        let site = code.site(return_address)?;
        self.sites.insert(return_address, site);
        self.python = code.python_at(return_address).or(self.python);
        Ok(site)
    }

    #[cold]
    fn unusual_caller(
        &mut self,
        code: &CallSites,
        rule: Rule,
        frame: Registers,
        depth: usize,
    ) -> Option<Registers> {
        let mut memory = Memory::new(&self.thread_stack, frame.sp);
        match rule.form {
            Form::Signal => interrupted(&mut memory, frame.sp),
            // libgcc does not tell us `rbp`, so after its frames it has to step one more that needs it.
            Form::FramePointer if frame.bp == 0 && rule.saved_bp != 0 => {
                let caller = self.ask_libgcc(code, frame, depth)?;
                Some(Registers { bp: memory.word(caller.sp.wrapping_sub(rule.saved_bp.into()))?, ..caller })
            }
            Form::Foreign => self.ask_libgcc(code, frame, depth),
            _ => None,
        }
    }

    /// libgcc starts from the innermost frame each time, so it steps a run of foreign frames at once.
    fn ask_libgcc(&mut self, code: &CallSites, frame: Registers, depth: usize) -> Option<Registers> {
        if self.from_libgcc.is_empty() {
            libgcc::find_entry(frame.ip)?;
            libgcc::callers_of(frame.sp, |ip, sp| {
                self.from_libgcc.push(Registers { ip, sp, bp: 0 });
                self.from_libgcc.len() < depth
                    && self.learn_site(code, ip).is_ok_and(|site| site.rule.form == Form::Foreign)
            });
            self.from_libgcc.reverse();
        }
        self.from_libgcc.pop()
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
