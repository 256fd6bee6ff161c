//! HSA, on which HIP is built, and which OpenMP offload, UCX and others call themselves. Theirs are
//! handles. HIP's calls only tell the ledger what each of the driver's blocks is for.

mod agents;
mod launches;
mod table;
mod tools;

use hipleak_recording::Tracked;
use hipleak_recording::kind::Kind;
use hipleak_tracker::{KindRules, Repeat};

use self::agents::Agents;
use self::tools::Tools;
use crate::intercept::{Call, Conventions, Inquiries, Runtime, Table, Tier};

pub static TABLE: Table = Table {
    name: "HSA",
    tier: Tier::Below,
    rows: &table::ROWS,
    library: "libhsa-runtime",
    telltales: &[],
    first_exports: &[],
    conventions: Conventions::out_of_memory(0x1008),
    gpu_vendor: hipleak_recording::Vendor::Amd,
    kind_rules,
    plain_name: |name| name,
    is_suspect: |_| false,
    advises: |_| (),
    inquiries: |object| Box::new(Hsa { agents: Agents::of(object), tools: Tools::of(object) }),
};

struct Hsa {
    agents: Agents,
    tools: Tools,
}

impl Inquiries for Hsa {
    fn before_creation(&self, call: &Call) -> Tracked {
        self.agents.learn(call)
    }
}

fn kind_rules(kind: Kind) -> KindRules {
    KindRules {
        repeat: if kind == Kind::VmmHandle { Repeat::Counts } else { Repeat::Replaces },
        also_releases: if kind == Kind::Device { &[Kind::Pinned] } else { &[] },
        in_ledger: true,
        keeps_vram: matches!(kind, Kind::Queue | Kind::Module),
        ..KindRules::default()
    }
}

/// -1 for the host.
fn device_of(runtime: &Runtime, agent_or_pool: u64) -> i32 {
    runtime.inquiries::<Hsa>().agents.device(agent_or_pool).unwrap_or(-1)
}

fn is_vram(runtime: &Runtime, pool: u64) -> bool {
    device_of(runtime, pool) >= 0
}
