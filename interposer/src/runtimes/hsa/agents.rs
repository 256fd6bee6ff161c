//! Which device each of HSA's agents and memory pools is. HSA keeps no last error, so a query of ours
//! leaves no trace. The numbers are those of `hsa.h` and `hsa_ext_amd.h`.

use std::ffi::c_void;

use hipleak_recording::{Tracked, Version};
use hipleak_sys::elf::Object;
use parking_lot::RwLock;
use rustc_hash::FxHashMap;

use crate::intercept::{Call, SUCCESS, Status, function, routing};

const SYSTEM_VERSION: [u32; 2] = [0, 1];
const AGENT_DEVICE_TYPE: u32 = 17;
const GPU: u32 = 1;
const POOL_SIZE: u32 = 2;

type Visitor = unsafe extern "C" fn(u64, *mut Vec<u64>) -> Status;
type Info = unsafe extern "C" fn(u64, u32, *mut c_void) -> Status;

struct Queries {
    agents: unsafe extern "C" fn(Visitor, *mut Vec<u64>) -> Status,
    pools: unsafe extern "C" fn(u64, Visitor, *mut Vec<u64>) -> Status,
    system_info: unsafe extern "C" fn(u32, *mut u16) -> Status,
    agent_info: Info,
    pool_info: Info,
}

struct Gpu {
    agent: u64,
    /// A region has the value of its pool. The first is the ordinary VRAM.
    pools: Vec<u64>,
    bytes: u64,
}

pub struct Agents {
    queries: Option<Queries>,
    /// By the value of a GPU's agent or pool. None until the program first creates something.
    ordinals: RwLock<Option<FxHashMap<u64, i32>>>,
}

impl Agents {
    pub fn of(object: &Object) -> Agents {
        // SAFETY: the fields have the prototypes of HSA's headers.
        let queries = || unsafe {
            Some(Queries {
                agents: function(object, c"hsa_iterate_agents")?,
                pools: function(object, c"hsa_amd_agent_iterate_memory_pools")?,
                system_info: function(object, c"hsa_system_get_info")?,
                agent_info: function(object, c"hsa_agent_get_info")?,
                pool_info: function(object, c"hsa_amd_memory_pool_get_info")?,
            })
        };
        Agents { queries: queries(), ordinals: RwLock::new(None) }
    }

    /// None for the host's.
    pub fn device(&self, agent_or_pool: u64) -> Option<i32> {
        self.ordinals.read().as_ref()?.get(&agent_or_pool).copied()
    }

    /// HSA has started, perhaps anew.
    pub fn forget(&self) {
        *self.ordinals.write() = None;
    }

    pub fn learn(&self, call: &Call) -> Tracked {
        let Some(queries) = self.queries.as_ref().filter(|_| self.ordinals.read().is_none()) else {
            return Ok(());
        };
        let Some((version, gpus)) = call.ask(|| Some((queries.version()?, queries.gpus()))) else {
            return Ok(());
        };
        let (mut ordinals, selection) = (FxHashMap::default(), selection_above(call));
        for (position, Gpu { agent, pools, bytes }) in gpus.into_iter().enumerate() {
            let selected = selection.iter().position(|&selected| selected == position);
            let hidden_before = (0..position).filter(|earlier| !selection.contains(earlier)).count();
            let ordinal = selected.unwrap_or(selection.len() + hidden_before) as i32;
            ordinals.extend(pools.into_iter().chain([agent]).map(|value| (value, ordinal)));
            call.set_device_size(ordinal, bytes);
        }
        *self.ordinals.write() = Some(ordinals);
        call.runtime.learn_version(call.session, version)
    }
}

/// The GPUs that a runtime on top of HSA offers. Its numbers hold for both, and the rest come after.
fn selection_above(call: &Call) -> Vec<usize> {
    let lists = ["HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"].into_iter().flat_map(std::env::var);
    let list = lists
        .filter(|_| routing::has_runtime_for(call.runtime.table.gpu_vendor))
        .find(|list| !list.is_empty());
    list.iter().flat_map(|list| list.split(',')).map_while(|entry| entry.trim().parse().ok()).collect()
}

impl Queries {
    /// None while HSA is not running.
    fn version(&self) -> Option<Version> {
        let [major, minor] = SYSTEM_VERSION.map(|attribute| {
            let mut number = 0;
            // SAFETY: the attribute has this type.
            (unsafe { (self.system_info)(attribute, &mut number) } == SUCCESS).then_some(number.into())
        });
        Some(Version { major: major?, minor: minor?, patch: Some(0) })
    }

    fn gpus(&self) -> Vec<Gpu> {
        unsafe extern "C" fn collect(value: u64, list: *mut Vec<u64>) -> Status {
            // SAFETY: HSA passes on the list that it was given.
            unsafe { (*list).push(value) };
            SUCCESS
        }

        let mut agents = Vec::new();
        // SAFETY: each pointer is to a local of the attribute's type, and each value is HSA's own.
        unsafe {
            (self.agents)(collect, &mut agents);
            let gpu = |agent| {
                let (mut device_type, mut pools, mut bytes) = (0u32, Vec::new(), 0u64);
                (self.agent_info)(agent, AGENT_DEVICE_TYPE, (&raw mut device_type).cast());
                (self.pools)(agent, collect, &mut pools);
                (self.pool_info)(*pools.first()?, POOL_SIZE, (&raw mut bytes).cast());
                (device_type == GPU).then_some(Gpu { agent, pools, bytes })
            };
            agents.into_iter().filter_map(gpu).collect()
        }
    }
}
