//! Turns the rows of a table into hooks.

/// Defines `ROWS`, for a [`super::Table`]. A row is one of:
///
/// ```text
/// name | alias (argument, argument: Type) => [effect, effect].fact().fact();
/// name (argument) => { |real| expression };
/// name (argument) => { [effect] for_all |real| expression };
/// ```
///
/// An argument without a type is a word: a pointer, a size, or a smaller integer that no effect
/// reads. Each fact is a method of `CallFacts`. The second form is for a call that does not fit: it
/// starts no session, and its expression must call `real` once and let no panic out. The third is
/// for a runtime below another: its effects apply only to the program's own calls, and the part from
/// `for_all` on, which may be left out, to all. Each may use the runtime under the name given first.
macro_rules! hooks {
    (|$runtime:ident| $($($name:ident)|+ ($($arguments:tt)*) => $body:tt $(.$fact:ident $with:tt)*;)*) => {
        $crate::intercept::hooks!(@table $runtime $([$($name)+] (($($arguments)*) $body [$($fact $with)*]))*);
    };
    (@table $runtime:ident $([$($name:ident)+] $row:tt)*) => {
        #[allow(non_camel_case_types, clippy::enum_variant_names)]
        enum Position { $($($name,)+)* }

        pub static ROWS: $crate::intercept::Rows =
            $crate::intercept::Rows::new(&[$($($crate::intercept::hooks!(@row $runtime $name $row),)+)*]);
    };
    (@type) => { u64 };
    (@type $type:ty) => { $type };
    (@row $runtime:ident $name:ident (($($argument:ident $(: $type:ty)?),*) $body:tt [$($fact:ident $with:tt)*])) => {{
        use $crate::intercept::{Status, hooks};

        extern "C-unwind" fn hook<const COPY: usize>($($argument: hooks!(@type $($type)?)),*) -> Status {
            shared_by_copies($($argument,)* COPY)
        }

        #[inline(never)]
        #[allow(unused_unsafe, unused_variables, clippy::too_many_arguments)]
        fn shared_by_copies($($argument: hooks!(@type $($type)?),)* copy: usize) -> Status {
            let $runtime = ROWS.loaded(copy).expect("a runtime is stored before its calls are routed");
            let position = Position::$name as usize;
            // SAFETY: the row has the export's prototype. Its effects read only through pointers
            // that the runtime reads or writes in this call, and check for null as it does.
            unsafe {
                let real: unsafe extern "C-unwind" fn($(hooks!(@type $($type)?)),*) -> Status =
                    std::mem::transmute($runtime.real(position));
                hooks!(@body $runtime position (|| real($($argument),*)) $body)
            }
        }

        $crate::intercept::Row {
            terminated_name: concat!(stringify!($name), "\0"),
            hooks: || [hook::<0> as *const (), hook::<1> as _, hook::<2> as _, hook::<3> as _].map(<*const ()>::addr),
            facts: || hipleak_recording::CallFacts::new()$(.$fact $with)*,
            #[cfg(test)]
            effects: hooks!(@listed $body),
            #[cfg(test)]
            arguments: &[$((stringify!($argument), size_of::<hooks!(@type $($type)?)>())),*],
            #[cfg(test)]
            body: stringify!($body),
        }
    }};
    (@body $runtime:ident $position:ident ($call:expr) { |$real:ident| $around:expr }) => {{
        let $real = $call;
        $around
    }};
    (@body $runtime:ident $position:ident ($call:expr) { [$($effect:expr),*] $(for_all |$real:ident| $around:expr)? }) => {{
        let for_all = $call;
        $(let for_all = || {
            let $real = for_all;
            $around
        };)?
        let creates = false $(|| $crate::intercept::effects::creates(|| $effect))*;
        if $crate::intercept::below::is_called_by_program($runtime, $position, creates) {
            hooks!(@body $runtime $position (for_all) [$($effect),*])
        } else {
            for_all()
        }
    }};
    (@body $runtime:ident $position:ident ($call:expr) [$($effect:expr),*]) => {
        $crate::intercept::intercept(
            $runtime,
            $position,
            false $(|| $crate::intercept::effects::creates(|| $effect))*,
            None $(.or($crate::intercept::effects::effort(|| $effect)))*,
            |session| true $(&& $crate::intercept::effects::is_needless(session, $runtime, || $effect))*,
            move |call| {
                $($crate::intercept::effects::before(call, || $effect)?;)*
                Ok(())
            },
            $call,
            move |call| {
                $($crate::intercept::effects::after(call, || $effect)?;)*
                Ok(())
            },
        )
    };
    (@listed [$($verb:ident($($with:tt)*) $(.$modifier:ident $modified:tt)*),*]) => {
        &[$((stringify!($verb), stringify!($($with)*))),*]
    };
    (@listed { [$($effects:tt)*] $($rest:tt)* }) => { $crate::intercept::hooks!(@listed [$($effects)*]) };
    (@listed $around:tt) => { &[] };
}

pub(crate) use hooks;
