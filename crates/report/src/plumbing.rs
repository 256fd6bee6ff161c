//! What a frame's name alone says: that it only hands on what it is asked for, or runs tests.
//!
//! A wrapper's name says how something is made and not what for: `pool_alloc`, `make_stream` and
//! `DeviceBuffer::resize`, but not `allocate_weights`, `init_gpu` or `KvCache::grow`.

use crate::{Frame, names};

/// What is made, whatever its purpose.
const THINGS: &str = "allocation allocator arena array blob block buf buffer bytes chunk darray event handle heap mat matrix \
    mem memory ndarray pointer pool ptr slab span storage stream tensor vec vector view";
/// These take a prefix, as in `device_uvector`.
const CONTAINERS: [&str; 3] = ["array", "buffer", "vector"];
const PLACES: &str = "cuda dev device gpu hip host managed pinned vram";
const MANNERS: &str = "aligned and async check checked debug die do doubles empty ex fail floats from helper impl \
    internal n nothrow on or pitched pooled raw retry safe scoped shared t throw tracked try typed unique \
    unsafe with wrapper zero zeroed zeros";
/// These mean a wrapper only beside a thing or a place.
const VERBS: &str = "acquire clone create delete destroy free get grab grow make new obtain release request \
    reserve resize take to";
/// And these only as a thing's own methods.
const METHODS: &str = "assign clear close copy del drop empty init initialize like ones reset zeros";

const RUNNER_FUNCTIONS: [&str; 9] = [
    "testing::internal::",
    "testing::Test::",
    "testing::TestInfo::",
    "testing::TestSuite::",
    "testing::TestCase::",
    "testing::UnitTest::",
    "RUN_ALL_TESTS",
    "Catch::",
    "doctest::",
];
const RUNNER_FILES: [&str; 12] = [
    "gtest-",
    "gtest.cc",
    "gtest.h",
    "gtest_main.cc",
    "gmock-",
    "gmock_main.cc",
    "catch.hpp",
    "catch_amalgamated.",
    "doctest.h",
    "libgtest",
    "libgmock",
    "libCatch2",
];
const RUNNER_FOLDERS: [&str; 5] =
    ["/catch2/catch_", "/catch2/internal/", "/_pytest/", "/pluggy/", "/pytest/__main__.py"];

impl Frame {
    pub fn is_named_as_wrapper(&self) -> bool {
        let Some((class, function)) = self.class_and_function() else { return false };
        let (own, class_words) = (words(&function), words(&class));
        let is_plain = |word: &String| [THINGS, PLACES, MANNERS, VERBS].iter().any(|list| has(list, word));
        let names_thing = |words: &[String]| {
            words.iter().rfind(|word| !has(MANNERS, word)).is_some_and(|word| {
                has(THINGS, word) || CONTAINERS.iter().any(|container| word.ends_with(container))
            })
        };
        if own.first().is_some_and(|word| word == "test") {
            return false;
        }
        if function.starts_with("operatornew") || function.starts_with("operatordelete") {
            return true;
        }
        // A project puts its own name first. A library's purposes lie in its callers.
        if let Some(verb) = own.iter().position(|word| word.ends_with("alloc") || word.ends_with("allocate"))
        {
            return self.library || own[verb + 1..].iter().all(is_plain);
        }
        if self.is_constructor() || function.starts_with('~') || function == "operator=" {
            return names_thing(if class.is_empty() { &own } else { &class_words });
        }
        let acts = |word: &String| has(VERBS, word) || has(METHODS, word);
        if names_thing(&class_words) && own.iter().any(acts) {
            return own.iter().all(|word| is_plain(word) || acts(word));
        }
        own.iter().all(is_plain)
            && own.iter().any(|word| has(VERBS, word))
            && own.iter().any(|word| has(THINGS, word) || has(PLACES, word))
    }

    pub fn is_constructor(&self) -> bool {
        self.class_and_function().is_some_and(|(class, function)| {
            // gcc's debug data has no scope for a class that is local to its file.
            let is_bare = class.is_empty() && function.starts_with(char::is_uppercase) && self.inlined;
            class == function
                || matches!(&*function, "__init__" | "__new__")
                || is_bare && !function.contains('_')
        })
    }

    /// Whether it is GoogleTest's, Catch2's, doctest's or pytest's, wherever that was built.
    pub fn is_test_runner(&self) -> bool {
        let starts = |text: Option<&str>, starts: &[&str]| {
            text.is_some_and(|text| starts.iter().any(|start| text.starts_with(start)))
        };
        let is_in_runner = |file: &str| {
            RUNNER_FOLDERS.iter().any(|part| file.contains(part)) || file.ends_with("/bin/pytest")
        };
        starts(self.function.as_deref(), &RUNNER_FUNCTIONS)
            || starts(self.file_name(), &RUNNER_FILES)
            || starts(self.module_name(), &RUNNER_FILES[9..])
            || self.file.as_deref().is_some_and(is_in_runner)
    }

    fn class_and_function(&self) -> Option<(String, String)> {
        let function = self.function.as_deref()?;
        let name =
            if self.interpreted { function.replace('.', "::") } else { names::stable(function, false) };
        let mut parts = name.rsplit("::").map(str::to_owned);
        let function = parts.next()?;
        Some((parts.next().unwrap_or_default(), function))
    }
}

fn has(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

/// From `GPUBuffer_new2` to `gpu`, `buffer` and `new`.
fn words(name: &str) -> Vec<String> {
    let (bytes, mut spaced) = (name.as_bytes(), String::new());
    for (at, &byte) in bytes.iter().enumerate() {
        let is_lower = |at: usize| bytes.get(at).is_some_and(u8::is_ascii_lowercase);
        if byte.is_ascii_uppercase() && (is_lower(at.wrapping_sub(1)) || is_lower(at + 1)) {
            spaced.push(' ');
        }
        spaced.push(if byte.is_ascii_alphabetic() { byte.to_ascii_lowercase().into() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
}

#[test]
fn a_wrappers_name_says_how_and_not_what_for() {
    let is_wrapper = |name: &str| {
        Frame { function: Some(name.into()), interpreted: name.contains('.'), ..Frame::default() }
            .is_named_as_wrapper()
    };
    let wrappers = "my::raw_alloc|xmalloc|hypre_DeviceMalloc|allocate|allocate_or_die|gpu_malloc_checked|my::Buffer::Buffer|\
        GPUArray<float>::GPUArray|DeviceVector<int>::resize|Tensor::~Tensor|Buffer.__init__|Buffer.__del__|Tensor.zeros|\
        make_stream|to_device|gpu_free|Pool::get|Node::operator new|amrex::Arena::alloc|TensorImpl::TensorImpl|\
        device_uvector::device_uvector";
    for name in wrappers.split('|') {
        assert!(is_wrapper(name), "{name}");
    }
    let others = "main|my::solve|allocate_weights|init_gpu|create_streams|KvCache::grow|Solver::Solver|Model.__init__|\
        double_free|test_malloc|Buffer::sort|free_model|leak_buffer|operator()|grow|<module>";
    for name in others.split('|') {
        assert!(!is_wrapper(name), "{name}");
    }
}
