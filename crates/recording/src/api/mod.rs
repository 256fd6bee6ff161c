//! What is true of a runtime's calls. Its table states it, and the analysis learns it only from here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::kind::Kind;
use crate::{CallId, Recording, Version};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Api {
    /// The id of the loaded runtime that has it.
    pub runtime: u8,
    /// As in `HIP`.
    pub name: String,
    /// Only the calls of which there is something to say.
    pub calls: BTreeMap<String, CallFacts>,
    /// From here on, freeing a mipmapped array also deletes its level views.
    pub views_end_with_parent: Option<Version>,
    /// What to do about a fault of the runtime's own, as a sentence.
    pub upstream: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CallFacts {
    /// The kinds that are released with this call, unless their creator names another. They are
    /// names, so that one of a later release does no harm.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    usual_for: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    released_by: Option<String>,
    /// It returns at once, and the memory stays until the work that uses it has run.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub does_not_wait: bool,
    /// It ends one stream, executable graph or module, for which the runtime may keep memory.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_one_owner: bool,
    /// It may take memory for the pool of a graph's allocations, without making a handle.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub fills_graph_pool: bool,
}

/// The words in which a table's rows state them.
impl CallFacts {
    pub fn new() -> CallFacts {
        CallFacts::default()
    }

    pub fn usual_for(self, kinds: impl IntoIterator<Item = Kind>) -> CallFacts {
        CallFacts { usual_for: kinds.into_iter().map(|kind| kind.to_string()).collect(), ..self }
    }

    pub fn released_by(self, call: &str) -> CallFacts {
        CallFacts { released_by: Some(call.to_owned()), ..self }
    }

    pub fn does_not_wait(self) -> CallFacts {
        CallFacts { does_not_wait: true, ..self }
    }

    pub fn ends_one_owner(self) -> CallFacts {
        CallFacts { ends_one_owner: true, ..self }
    }

    pub fn fills_graph_pool(self) -> CallFacts {
        CallFacts { fills_graph_pool: true, ..self }
    }
}

impl Api {
    /// The call that releases what `creator` made.
    pub fn releaser(&self, kind: Kind, creator: Option<&str>) -> Option<&str> {
        let is_usual = |facts: &CallFacts| facts.usual_for.iter().any(|name| name == <&str>::from(kind));
        let usual = || self.calls.iter().find(|(_, facts)| is_usual(facts)).map(|(call, _)| call.as_str());
        creator.and_then(|creator| self.calls.get(creator)?.released_by.as_deref()).or_else(usual)
    }
}

/// The first release recorded only HIP, and kept these facts in its analysis.
static OF_FIRST_RELEASE: LazyLock<Api> =
    LazyLock::new(|| serde_json::from_str(include_str!("first_release.json")).expect("a file of ours"));
static UNKNOWN: LazyLock<Api> = LazyLock::new(|| Api { name: "GPU".to_owned(), ..Api::default() });

impl Recording {
    /// That of the runtime with this id.
    pub fn api(&self, runtime: u8) -> &Api {
        if self.apis.is_empty() { &OF_FIRST_RELEASE } else { self.apis.get(&runtime).unwrap_or(&UNKNOWN) }
    }

    /// As in `HIP 6.3.42134`.
    pub fn runtime_title(&self, runtime: u8) -> Option<String> {
        Some(format!("{} {}", self.api(runtime).name, self.runtimes.get(&runtime)?.version))
    }

    /// None for a call of which there is nothing to say.
    pub fn facts(&self, call: CallId) -> Option<&CallFacts> {
        let name = self.call_name(call)?;
        self.apis.values().chain([self.api(0)]).find_map(|api| api.calls.get(name))
    }
}
