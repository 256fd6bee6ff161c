//! Turns the rows of the table into hooks.

use std::ffi::CStr;

use super::runtime::COPIES;

pub struct RowInfo {
    /// The export's name.
    pub name: &'static str,
    pub terminated_name: &'static str,
    /// The address of its hook for each copy of the runtime.
    pub hooks: fn() -> [usize; COPIES],
    /// Each effect's verb and arguments, for the manual.
    #[cfg(test)]
    pub effects: &'static [(&'static str, &'static str)],
}

impl RowInfo {
    pub fn symbol(&self) -> &'static CStr {
        CStr::from_bytes_with_nul(self.terminated_name.as_bytes()).expect("the macro ends it with a zero")
    }
}

/// A row is `name | alias (argument, argument: Type) => [effect, effect];`. An argument without a
/// type is a word: a pointer, a size, or a smaller integer that no effect reads. Effects may use
/// the runtime under the name given first.
macro_rules! hooks {
    (|$runtime:ident| $($($name:ident)|+ ($($arguments:tt)*) => $effects:tt;)*) => {
        $crate::runtimes::hip::hooks::hooks!(@table $runtime $([$($name)+] (($($arguments)*) $effects))*);
    };
    (@table $runtime:ident $([$($name:ident)+] $row:tt)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy)]
        pub enum Row { $($($name,)+)* }

        pub const ROWS: &[$crate::runtimes::hip::hooks::RowInfo] =
            &[$($($crate::runtimes::hip::hooks::hooks!(@row $runtime $name $row),)+)*];
    };
    (@type) => { u64 };
    (@type $type:ty) => { $type };
    (@row $runtime:ident $name:ident (
        ($($argument:ident $(: $type:ty)?),*)
        [$($verb:ident($($with:tt)*) $(.$modifier:ident($($modified:tt)*))*),*]
    )) => {{
        use $crate::runtimes::hip::runtime::{Family, Runtime};
        use $crate::runtimes::hip::{Status, call};

        extern "C-unwind" fn hook<const COPY: usize>($($argument: $crate::runtimes::hip::hooks::hooks!(@type $($type)?)),*) -> Status {
            shared_by_copies($($argument,)* COPY)
        }

        #[inline(never)]
        #[allow(unused_unsafe, unused_variables, clippy::too_many_arguments)]
        fn shared_by_copies($($argument: $crate::runtimes::hip::hooks::hooks!(@type $($type)?),)* copy: usize) -> Status {
            let $runtime = Runtime::loaded(const { Family::of(stringify!($name)) }, copy)
                .expect("a runtime is stored before its calls are routed");
            // SAFETY: the row has the export's prototype. Its effects read only through pointers
            // that the runtime reads or writes in this call, and check for null as it does.
            unsafe {
                let real: unsafe extern "C-unwind" fn($($crate::runtimes::hip::hooks::hooks!(@type $($type)?)),*) -> Status =
                    std::mem::transmute($runtime.real(Row::$name));
                call::intercept(
                    $runtime,
                    Row::$name,
                    false $(|| $crate::runtimes::hip::effects::creates(|| $verb($($with)*)$(.$modifier($($modified)*))*))*,
                    |session| true $(&& $crate::runtimes::hip::effects::is_needless(session, || $verb($($with)*)$(.$modifier($($modified)*))*))*,
                    |call| {
                        $($crate::runtimes::hip::effects::before(call, || $verb($($with)*)$(.$modifier($($modified)*))*)?;)*
                        Ok(())
                    },
                    || real($($argument),*),
                    |call| {
                        $($crate::runtimes::hip::effects::after(call, || $verb($($with)*)$(.$modifier($($modified)*))*)?;)*
                        Ok(())
                    },
                )
            }
        }

        $crate::runtimes::hip::hooks::RowInfo {
            name: stringify!($name),
            terminated_name: concat!(stringify!($name), "\0"),
            hooks: || [hook::<0> as *const (), hook::<1> as _, hook::<2> as _, hook::<3> as _].map(<*const ()>::addr),
            #[cfg(test)]
            effects: &[$((stringify!($verb), stringify!($($with)*))),*],
        }
    }};
}

pub(super) use hooks;
