//! How to get from a frame to its caller's, read once for each return address from `.eh_frame`.
//!
//! It never guesses. What does not fit the common forms is left to libgcc.

use std::slice;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, LittleEndian, Register, RegisterRule, UnwindContext,
    UnwindContextStorage, UnwindSection, UnwindTableRow, X86_64,
};

use crate::libgcc;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Rule {
    pub form: Form,
    /// At least a word, and at least `saved_bp`.
    pub size: u32,
    /// How far below the caller's stack pointer its `rbp` is saved, or 0 if it is still in the register.
    pub saved_bp: u16,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// The caller's stack pointer is this frame's plus the size, and the return address lies below it.
    Fixed,
    /// The same, counted from the frame pointer.
    FramePointer,
    /// The kernel's frame under a signal handler, which holds the interrupted registers.
    Signal,
    /// Only libgcc can tell, if anything can.
    Foreign,
    Outermost,
}

impl From<Form> for Rule {
    fn from(form: Form) -> Rule {
        Rule { form, size: 0, saved_bp: 0 }
    }
}

/// Room for the general registers only. gimli's default takes tens of KiB of a stack that may be small.
struct SmallRows;

impl UnwindContextStorage<usize> for SmallRows {
    type Rules = [(Register, RegisterRule<usize>); 20];
    type Stack = Box<[UnwindTableRow<usize, Self>; 4]>;
}

impl Rule {
    /// The rule of a frame of the calling thread, whose code is in a loaded module.
    pub fn at(return_address: usize) -> Rule {
        match libgcc::find_entry(return_address) {
            // SAFETY: the module stays loaded while it has a frame on this thread's stack.
            Some(entry) => unsafe { with_common_part(entry) }
                .and_then(|(bytes, offset)| Rule::parse(bytes, offset, return_address as u64 - 1))
                .unwrap_or(Form::Foreign.into()),
            None => Form::Outermost.into(),
        }
    }

    fn parse(bytes: &[u8], entry_offset: usize, address: u64) -> Option<Rule> {
        let section = EhFrame::new(bytes, LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(bytes.as_ptr().addr() as u64);
        let entry =
            section.fde_from_offset(&bases, EhFrameOffset(entry_offset), EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::<usize, SmallRows>::new_in();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
            return entry.is_signal_trampoline().then_some(Form::Signal.into());
        };
        match row.register(X86_64::RA)? {
            RegisterRule::Offset(-8) => {}
            RegisterRule::Undefined => return Some(Form::Outermost.into()),
            _ => return None,
        }
        let saved_bp: u16 = match row.register(X86_64::RBP) {
            None | Some(RegisterRule::SameValue | RegisterRule::Undefined) => 0,
            Some(RegisterRule::Offset(offset @ ..=-8)) => offset.unsigned_abs().try_into().ok()?,
            Some(_) => return None,
        };
        let size = u32::try_from(offset).ok().filter(|&size| size >= u32::from(saved_bp).max(8))?;
        match register {
            _ if row.register(X86_64::RSP).is_some() => None,
            X86_64::RSP => Some(Rule { form: Form::Fixed, size, saved_bp }),
            X86_64::RBP => Some(Rule { form: Form::FramePointer, size, saved_bp }),
            _ => None,
        }
    }
}

/// The part of `.eh_frame` from an entry's CIE to its own end, and the entry's offset in that.
///
/// # Safety
/// `entry` is an FDE that stays mapped.
unsafe fn with_common_part<'a>(entry: *const u8) -> Option<(&'a [u8], usize)> {
    // SAFETY: an FDE starts with its length, and the distance from the second word back to its CIE.
    unsafe {
        let [length, distance] = entry.cast::<[i32; 2]>().read_unaligned().map(usize::try_from);
        let offset = distance.ok()?.checked_sub(4)?;
        Some((slice::from_raw_parts(entry.sub(offset), offset + 4 + length.ok()?), offset))
    }
}
