//! The null GPU's account of VRAM, which owes nothing to HIP's interface or to hipleak.

/// For a run in which one process used the GPU.
pub struct Ledger {
    peak: u64,
    last: Option<u64>,
}

impl Ledger {
    pub(crate) fn parse(text: &str) -> Self {
        let balance = |line: &str| line.rsplit_once(" vram=")?.1.parse::<u64>().ok();
        let closing = text.lines().rfind(|line| line.starts_with("final "));
        Self { peak: text.lines().filter_map(balance).max().unwrap_or(0), last: closing.and_then(balance) }
    }

    /// VRAM that the driver had not got back after every exit handler.
    #[track_caller]
    pub fn final_vram(&self) -> u64 {
        self.last.expect("the process ran its exit handlers")
    }

    pub fn peak_vram(&self) -> u64 {
        self.peak
    }
}
