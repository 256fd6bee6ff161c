//! What is known of particular libraries. Each is one file of `libraries/`, with these fields.

use std::sync::LazyLock;

use hipleak_report::Finding;
use serde::Deserialize;

use crate::pattern;

const FILES: &[&str] = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

pub static LIBRARIES: LazyLock<Vec<Library>> =
    LazyLock::new(|| FILES.iter().map(|text| toml::from_str(text).expect("a valid library file")).collect());

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Library {
    pub name: String,
    /// That of NVIDIA's library with the same functions.
    name_on_nvidia: Option<String>,
    /// Suppression rules for what it keeps until the process ends. Users' builds are stripped, and
    /// Python's frames may be unreadable, so each cache needs a rule by exports and modules alone.
    /// Only a rule that names the kind `block` takes blocks.
    pub caches: Vec<String>,
    pub objects: Vec<Object>,
    pub pools: Vec<Pool>,
    pub retains: Vec<Retains>,
}

/// Calls of the library's under which a runtime may retain memory, and that its users can avoid.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Retains {
    /// A part of the path of a module on the stack.
    module: String,
    calls: Functions,
    /// It follows "Until then, ".
    pub way_round: String,
}

impl Retains {
    pub fn fits(&self, finding: &hipleak_report::Finding) -> bool {
        let mut modules = finding.stack.iter().filter_map(|frame| frame.module.as_deref());
        finding.call.as_deref().is_some_and(|call| self.calls.has(call))
            && modules.any(|path| path.contains(&self.module))
    }
}

impl Library {
    /// For the library that made the finding's handles.
    pub fn name_in(&self, finding: &Finding) -> &str {
        let is_cuda = finding.call.as_deref().is_some_and(|call| call.starts_with("cu"));
        self.name_on_nvidia.as_ref().filter(|_| is_cuda).unwrap_or(&self.name)
    }
}

/// What one call of the library makes and another destroys.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Object {
    /// After the library's name, as `plan` is in "3 rocFFT plans".
    pub noun: String,
    pub create: Functions,
    /// The calls that add to an object that exists. Of a library's objects, the first that fits counts.
    #[serde(default)]
    pub later: Functions,
    pub destroy: String,
    /// One of them makes its parts on each device that it uses.
    #[serde(default)]
    pub spans_devices: bool,
    /// Some make every part more than once, so their number is only a bound.
    #[serde(default)]
    pub repeats_parts: bool,
    /// How the library's file name starts, where a call that left no name on the stack adds to one.
    pub module: Option<String>,
    /// A sentence to follow the one that names `destroy`.
    pub advice: Option<String>,
}

/// Large blocks that the library carves up, so that the line which made one may be innocent.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pool {
    pub name: String,
    /// A function on the way from the pool to the runtime, as in a suppression. None where what
    /// the pool does not keep takes the same way.
    pub function: Option<String>,
    /// It follows "To look inside, ".
    pub how_to_look: String,
    /// Set where an adapter sees its blocks.
    pub blocks: Option<Blocks>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Blocks {
    /// The adapter's name for the pool.
    pub allocator: String,
    /// A request may get a larger free block whole, so that equal arrays differ in size.
    #[serde(default)]
    pub gives_up_to_twice: bool,
    /// What the library's users call one.
    pub noun: String,
    /// A function that makes each as a handle of its own, where the pool is switched off. Like a
    /// block, such a handle fails a check, and is no finding at exit.
    pub as_handles: Option<String>,
    /// Python's end frees those handles, so one that is left is a leak after all.
    #[serde(default)]
    pub handles_end_with_python: bool,
    /// How to give one back, and what commonly keeps it.
    pub advice: String,
    /// What to do when the pool fails a request for which it has enough bytes.
    pub if_fragmented: String,
}

impl Library {
    pub fn blocks(&self) -> impl Iterator<Item = &Blocks> {
        self.pools.iter().filter_map(|pool| pool.blocks.as_ref())
    }
}

/// The pool of the adapter with this name.
pub fn pool_of(allocator: &str) -> Option<(&'static Pool, &'static Blocks)> {
    let pools = LIBRARIES.iter().flat_map(|library| &library.pools);
    pools
        .filter_map(|pool| Some((pool, pool.blocks.as_ref()?)))
        .find(|(_, blocks)| blocks.allocator == allocator)
}

/// Whole names, in which `*` is any run.
#[derive(Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Functions(Vec<String>);

impl From<Vec<String>> for Functions {
    fn from(names: Vec<String>) -> Functions {
        Functions(names.iter().map(|name| format!("^{name}$")).collect())
    }
}

impl Functions {
    pub fn has(&self, function: &str) -> bool {
        self.0.iter().any(|name| pattern::matches(name, function))
    }
}
