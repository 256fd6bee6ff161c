//! What is true of a runtime's calls. Its table states it, and the analysis learns it only from here.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use crate::kind::Kind;
use crate::{CallId, Recording, RuntimeId, Version};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Api {
    /// The id of the loaded runtime that has it.
    pub runtime: RuntimeId,
    /// As in `HIP`.
    pub name: String,
    /// Only the calls of which there is something to say.
    pub calls: BTreeMap<String, CallFacts>,
    /// From here on, freeing a mipmapped array also deletes its level views.
    pub views_end_with_parent: Option<Version>,
    /// Its level views need no release.
    pub views_are_borrowed: bool,
    /// Freeing an array returns its memory, whatever textures there are.
    pub textures_pin_nothing: bool,
    /// What to do about a fault of the runtime's own, as a sentence.
    pub upstream: String,
    /// The APIs through which a program may reach it.
    pub fronts: Vec<Front>,
}

/// An API that passes a program's calls on to a runtime, under other names.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Front {
    /// How the name of each of its calls starts.
    pub prefix: String,
    /// How its shared library's name starts. Only there can a release be seen that comes too late.
    pub library: Option<String>,
    /// How the names of its inner functions start, where it is linked statically.
    pub internals: Vec<String>,
    /// How the paths of its headers end.
    pub headers: Vec<String>,
    /// Its names for the runtime's calls.
    pub names: BTreeMap<String, String>,
}

impl Front {
    pub fn has_call(&self, name: &str) -> bool {
        name.strip_prefix(&self.prefix).is_some_and(|rest| rest.starts_with(char::is_uppercase))
    }

    pub fn is_library(&self, path: &str) -> bool {
        let name = path.rsplit('/').next().unwrap_or_default();
        self.library.as_ref().is_some_and(|library| name.starts_with(library))
    }

    /// Whether a function without debug data is one of its calls, and not only named like one.
    pub fn is_known_call(&self, name: &str) -> bool {
        self.names.values().any(|known| known == name)
    }

    pub fn translate<'a>(&'a self, call: &'a str) -> &'a str {
        self.names.get(call).map_or(call, String::as_str)
    }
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
    /// It ends a context, and what was made in it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub ends_context: bool,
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

    pub fn ends_context(self) -> CallFacts {
        CallFacts { ends_context: true, ..self }
    }
}

impl Api {
    /// The call that releases what `creator` made, in the same API.
    pub fn releaser(&self, kind: Kind, creator: Option<&str>) -> Option<&str> {
        let mut calls =
            self.calls.iter().filter(|(call, _)| Some(self.in_words_of(creator, call)) == creator);
        let own = calls.find_map(|(_, facts)| facts.released_by.as_deref());
        own.map(|call| self.in_words_of(creator, call)).or_else(|| self.usual_releaser(kind, creator))
    }

    /// The call that usually releases a kind, in the API of `other_call`.
    pub fn usual_releaser(&self, kind: Kind, other_call: Option<&str>) -> Option<&str> {
        let is_usual = |facts: &CallFacts| facts.usual_for.iter().any(|name| name == <&str>::from(kind));
        let (call, _) = self.calls.iter().find(|(_, facts)| is_usual(facts))?;
        Some(self.in_words_of(other_call, call))
    }

    fn in_words_of<'a>(&'a self, other_call: Option<&str>, call: &'a str) -> &'a str {
        self.front_of(other_call).map_or(call, |front| front.translate(call))
    }

    pub fn front_of(&self, call: Option<&str>) -> Option<&Front> {
        self.fronts.iter().find(|front| call.is_some_and(|call| front.has_call(call)))
    }
}

/// The first release recorded only HIP, and kept these facts in its analysis.
static OF_FIRST_RELEASE: LazyLock<Api> =
    LazyLock::new(|| serde_json::from_str(include_str!("first_release.json")).expect("a file of ours"));
static UNKNOWN: LazyLock<Api> = LazyLock::new(|| Api { name: "GPU".to_owned(), ..Api::default() });

impl Recording {
    /// That of the runtime with this id.
    pub fn api(&self, runtime: RuntimeId) -> &Api {
        if self.apis.is_empty() { &OF_FIRST_RELEASE } else { self.apis.get(&runtime).unwrap_or(&UNKNOWN) }
    }

    /// As in `HIP 6.3.42134`.
    pub fn runtime_title(&self, runtime: RuntimeId) -> Option<String> {
        Some(format!("{} {}", self.api(runtime).name, self.runtimes.get(&runtime)?.version))
    }

    /// None for a call of which there is nothing to say.
    pub fn facts(&self, call: CallId) -> Option<&CallFacts> {
        let name = self.call_name(call)?;
        self.apis.values().chain([self.api(RuntimeId::default())]).find_map(|api| api.calls.get(name))
    }
}
