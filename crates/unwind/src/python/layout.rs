//! Where CPython keeps what a stack needs. Each number is the offset of the field named beside it,
//! in that release's headers, for a default build on x86-64.

pub struct Layout {
    pub current_frame: CurrentFrame,
    pub frame: FrameLayout,
    pub code: CodeLayout,
    pub entries: Entries,
    /// The sizes of `PyASCIIObject` and `PyCompactUnicodeObject`.
    pub ascii_text: usize,
    pub other_text: usize,
}

pub enum CurrentFrame {
    /// `PyThreadState.frame` or `.current_frame`
    InThread(usize),
    /// `PyThreadState.cframe`, then `_PyCFrame.current_frame`
    InCFrame(usize, usize),
}

pub struct FrameLayout {
    /// `f_back` or `previous`
    pub caller: usize,
    /// `f_code` or `f_executable`
    pub code: usize,
    pub position: Position,
}

pub enum Position {
    /// `f_lasti`, which counts in units of this many bytes.
    Index { field: usize, unit: i32 },
    /// `prev_instr` or `instr_ptr`, which points into the code's `co_code_adaptive`. Before
    /// `_co_firsttraceable`, the frame is one that Python's own tracebacks leave out.
    Pointer { field: usize, bytecode: usize, first_traceable: usize },
}

pub struct CodeLayout {
    /// `co_qualname`, or before 3.11 `co_name`
    pub name: usize,
    /// `co_filename`
    pub file: usize,
    /// `co_firstlineno`
    pub first_line: usize,
    /// `co_linetable` or `co_lnotab`
    pub lines: usize,
}

/// How to tell which native frame runs a Python frame.
pub enum Entries {
    /// Each has a call of `_PyEval_EvalFrameDefault` to itself.
    OneCallEach,
    /// Each such call keeps a record on the native stack: `PyThreadState.cframe`, linked by
    /// `previous`. It runs one frame, or all up to the next with `is_entry`.
    CFrames { first: usize, previous: usize, is_entry: Option<usize> },
    /// Each such call puts a frame of its own in the chain, which lies on the native stack and has
    /// an `owner` of [`OWNED_BY_C`] or more.
    Shims { owner: usize },
}

/// The start of `PyThreadState`, which has all that is read of it.
pub const STATE_WORDS: usize = 10;
/// More than the whole of it.
pub const STATE_BYTES: usize = 512;

pub const OWNED_BY_C: u8 = 3;
/// The low bits of `f_executable`, from 3.14 on.
pub const REFERENCE_TAG: usize = 3;

/// `PyVarObject.ob_size`, and `PyASCIIObject.length`
pub const LENGTH: usize = 16;
/// `PyBytesObject.ob_sval`
pub const BYTES: usize = 32;
/// `PyASCIIObject.state`, and its bits
pub const TEXT_STATE: usize = 32;
pub const TEXT_WIDTH: u8 = 0x1c;
pub const TEXT_IS_COMPACT: u8 = 0x20;
pub const TEXT_IS_ASCII: u8 = 0x40;

const CODE_3_9: CodeLayout = CodeLayout { name: 112, file: 104, first_line: 40, lines: 120 };
const CODE_3_12: CodeLayout = CodeLayout { name: 128, file: 112, first_line: 68, lines: 136 };

const fn frame_3_12(bytecode: usize, first_traceable: usize) -> FrameLayout {
    FrameLayout { caller: 8, code: 0, position: Position::Pointer { field: 56, bytecode, first_traceable } }
}

const OLDEST_MINOR: usize = 9;

static LAYOUTS: [Layout; 6] = [
    // 3.9
    Layout {
        current_frame: CurrentFrame::InThread(24),
        frame: FrameLayout { caller: 24, code: 32, position: Position::Index { field: 104, unit: 1 } },
        code: CODE_3_9,
        entries: Entries::OneCallEach,
        ascii_text: 48,
        other_text: 72,
    },
    // 3.10
    Layout {
        current_frame: CurrentFrame::InThread(24),
        frame: FrameLayout { caller: 24, code: 32, position: Position::Index { field: 96, unit: 2 } },
        code: CODE_3_9,
        entries: Entries::CFrames { first: 48, previous: 8, is_entry: None },
        ascii_text: 48,
        other_text: 72,
    },
    // 3.11
    Layout {
        current_frame: CurrentFrame::InCFrame(56, 8),
        frame: FrameLayout {
            caller: 48,
            code: 32,
            position: Position::Pointer { field: 56, bytecode: 184, first_traceable: 168 },
        },
        code: CodeLayout { first_line: 72, ..CODE_3_12 },
        entries: Entries::CFrames { first: 56, previous: 16, is_entry: Some(68) },
        ascii_text: 48,
        other_text: 72,
    },
    // 3.12
    Layout {
        current_frame: CurrentFrame::InCFrame(56, 0),
        frame: frame_3_12(192, 176),
        code: CODE_3_12,
        entries: Entries::Shims { owner: 70 },
        ascii_text: 40,
        other_text: 56,
    },
    // 3.13
    Layout {
        current_frame: CurrentFrame::InThread(72),
        frame: frame_3_12(200, 184),
        code: CODE_3_12,
        entries: Entries::Shims { owner: 70 },
        ascii_text: 40,
        other_text: 56,
    },
    // 3.14
    Layout {
        current_frame: CurrentFrame::InThread(72),
        frame: frame_3_12(208, 192),
        code: CODE_3_12,
        entries: Entries::Shims { owner: 74 },
        ascii_text: 40,
        other_text: 56,
    },
];

impl Layout {
    /// `version` is `sys.version`. Alphas, betas and forks lay things out as they like.
    pub fn of(version: &str, traces_references: bool) -> Option<&'static Layout> {
        let (minor, patch) = version.split(' ').next()?.strip_prefix("3.")?.split_once('.')?;
        patch.trim_end_matches('+').replace("rc", "").parse::<u32>().ok()?;
        let minor: usize = minor.parse().ok()?;
        // Until 3.13, such a debug build puts two more pointers in front of every object.
        LAYOUTS.get(minor.checked_sub(OLDEST_MINOR)?).filter(|_| !traces_references || minor >= 13)
    }
}

#[cfg(test)]
mod tests {
    use super::Layout;

    #[test]
    fn only_known_releases_have_a_layout() {
        for version in ["3.9.0 (default)", "3.12.3+ (heads/3.12)", "3.14.0rc2 | packaged by conda-forge"] {
            assert!(Layout::of(version, false).is_some(), "{version}");
        }
        for version in ["2.7.18 (default)", "3.8.20", "3.15.0", "3.14.0a7", "3.13.0b1", "3.10.5+cinder", ""] {
            assert!(Layout::of(version, false).is_none(), "{version}");
        }
        assert!(Layout::of("3.11.2", true).is_none());
    }
}
