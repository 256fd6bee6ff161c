//! What hipleak makes of each resource, on AMD's runtime. The apps are in `test-apps/scenarios`.

mod differential;
mod exports;
mod field;
mod graphs;
mod hsa;
mod kinds;
mod leaks;
mod mipmaps;
mod misuse;
mod ownership;
mod pools;
mod sharing;

use hipleak_e2e::{Expected, MIB, Outcome, Program, Runtime};

/// `command` is an app's name and its arguments.
fn scenario(hip: Runtime, command: &str) -> Program {
    let mut words = command.split(' ');
    hip.app(&format!("scenarios/{}", words.next().expect("an app's name"))).args(words)
}

fn with_mipmaps(program: Program) -> Program {
    program.env("NULLGPU_MIPMAPS", "1")
}

/// The two forms of one program.
struct Pair {
    leaky: Outcome,
    fixed: Outcome,
}

impl Pair {
    /// Runs both forms. The fixed one must be clean.
    #[track_caller]
    fn run(program: Program) -> Pair {
        let pair = Pair { leaky: program.run(), fixed: program.arg("fixed").run() };
        pair.fixed.assert_code(0).report().assert_clean();
        pair
    }

    /// The leaky form must give exactly these findings.
    #[track_caller]
    fn expect(program: Program, expected: &[Expected]) -> Pair {
        let pair = Pair::run(program);
        pair.leaky.report().assert_findings(expected).assert_verdict("findings");
        pair.leaky.assert_code(23);
        pair
    }

    /// The VRAM that the driver got back from the fixed form and not from the leaky one.
    fn lost_vram(&self) -> u64 {
        let (leaky, fixed) = (self.leaky.ledger().final_vram(), self.fixed.ledger().final_vram());
        leaky.saturating_sub(fixed)
    }

    /// The runtime pads an image, and takes a few pages for itself when it first waits.
    #[track_caller]
    fn assert_lost_about(&self, bytes: u64) {
        assert!(
            self.lost_vram().abs_diff(bytes) < 4 * MIB,
            "lost {} of {bytes}: {}",
            self.lost_vram(),
            self.leaky
        );
    }

    #[track_caller]
    fn assert_lost_at_least(&self, bytes: u64) {
        assert!(self.lost_vram() >= bytes, "lost {} of {bytes}: {}", self.lost_vram(), self.leaky);
    }
}
