//! The rules against stacks that no test app can make.

use hipleak_recording::kind::Kind;
use hipleak_report::{Frame, finding_id};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::suppressions::narrow_rule;
use super::*;

/// Frames are `function`, `function@module` or `function@file.py`, with `|` between them.
fn leak(kind: Kind, stack: &str) -> Finding {
    let frame = |text: &str| {
        let (function, place) = text.split_once('@').unwrap_or((text, "/app"));
        let interpreted = place.ends_with(".py");
        Frame {
            function: (!function.is_empty()).then(|| function.into()),
            file: interpreted.then(|| place.into()),
            module: (!interpreted).then(|| place.into()),
            interpreted,
            ..Frame::default()
        }
    };
    Finding::new(FindingType::Leak, kind, Some("hipCall".into()), stack.split('|').map(frame).collect())
}

fn default_set_of(finding: Finding) -> Option<String> {
    let mut report = Report { findings: vec![finding], ..Report::default() };
    Gate::default().judge(&mut report);
    report.findings.remove(0).suppressed_by
}

/// A sample for each default rule, with the name of its set. The columns are set, type, kind and stack.
fn caches() -> Vec<(&'static str, Finding)> {
    let sample = |line: &'static str| {
        let [set, finding_type, kind, stack] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{line}")
        };
        (set, Finding { finding_type: finding_type.parse().unwrap(), ..leak(kind.parse().unwrap(), stack) })
    };
    include_str!("caches.tsv").lines().map(sample).collect()
}

#[test]
fn each_default_rule_hides_its_cache_and_no_misuse_or_growth_of_device_memory() {
    let caches = caches();
    for (set, cache) in &caches {
        assert_eq!(default_set_of(cache.clone()).as_deref(), Some(*set), "{:?}", cache.stack);
        let misuse = Finding { finding_type: FindingType::Misuse, ..cache.clone() };
        let growth = Finding { finding_type: FindingType::Growth, kind: Kind::Device, ..cache.clone() };
        // OpenMP's runtimes keep a block of each size that a kernel has needed, which only looks like a climb.
        let is_by_size = *set == "OpenMP"
            && caches.iter().any(|(_, other)| {
                other.finding_type == FindingType::Growth
                    && other.kind == Kind::Device
                    && other.stack == cache.stack
            });
        assert_eq!(default_set_of(misuse), None, "{:?}", cache.stack);
        assert_eq!(default_set_of(growth).is_some(), is_by_size, "{:?}", cache.stack);
    }
    let rules = Suppressions::default_sets().into_iter().flat_map(|set| set.rules);
    let untried = rules.filter(|rule| !caches.iter().any(|(_, cache)| rule.matches(cache)));
    assert_eq!(untried.map(|rule| rule.text).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn no_default_rule_hides_what_the_program_should_release() {
    let forgotten = [
        (Kind::Device, "_rocblas_handle::_rocblas_handle@librocblas.so|rocblas_create_handle@librocblas.so"),
        (Kind::Device, "hipblasLtCreate@libhipblaslt.so"),
        (Kind::Stream, "miopen::HandleImpl::create_stream@libMIOpen.so|miopenCreate@libMIOpen.so"),
        (Kind::Stream, "commAlloc@librccl.so|ncclCommInitRank@librccl.so"),
        (Kind::Device, "my_op|c10::Dispatcher::call@libtorch_cpu.so|forward@/env/torch/nn/module.py"),
        (Kind::Device, "__pyx_f_4cupy_4cuda_6memory__malloc@/env/cupy/cuda/memory.so"),
        (Kind::Device, "my_handler@/src/libmine.so|@/env/xla_rocm_plugin.so"),
        (Kind::Event, "my_handler@/src/libmine.so|xla::ffi::Call@/env/xla_rocm_plugin.so"),
        (Kind::Module, "loadBinary|_init_handles@/src/mine.py"),
        (Kind::Device, "@/lib/librocblas.so|rocblas_sgemm@/lib/librocblas.so"),
    ];
    for (kind, stack) in forgotten {
        assert_eq!(default_set_of(leak(kind, stack)), None, "{stack}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_index_finds_the_rule_that_trying_each_would(
        stack in "(a|b|ab|::|@|\\||<c>){0,8}",
        rules in "(leak:(a|b|ba|hip|[*$^]|::){1,3}( <- (\\^a\\$|b|app))?\n){1,8}",
    ) {
        let (finding, rules) = (leak(Kind::Device, &stack), Suppressions::parse("a", &rules).unwrap().rules);
        let expected = rules.iter().position(|rule| rule.matches(&finding));
        prop_assert_eq!(RuleList::new(rules.iter()).first_for(&finding), expected);
    }

    #[test]
    fn a_generated_rule_is_one_line_and_matches_its_finding(
        stack in "(a|b|::|main|[ *$^#|@/<>\n\r\t]| <- |<-| <= |<=){0,12}",
        internal: bool,
    ) {
        let mut finding = leak(Kind::Device, &stack);
        finding.stack = finding.stack.iter().map(|frame| Frame { internal, ..frame.clone() }).collect();
        let rules = Suppressions::parse("generated", &narrow_rule(&finding)).unwrap().rules;
        prop_assert!(rules.len() == 1 && rules[0].matches(&finding), "{rules:?}");
    }
}

#[test]
fn a_threads_lambda_is_told_from_others_by_its_file() {
    let lambda = |function: &str, file: &str| {
        let mut finding = leak(Kind::Device, function);
        let (internal, file) = (!function.starts_with("Conv"), Some(file.into()));
        finding.stack = [Frame { internal, file, ..finding.stack[0].clone() }].into();
        finding
    };
    let known = lambda("upload()::{lambda()#1}::operator()", "/src/upload.cpp");
    let rule = Suppressions::parse("generated", &narrow_rule(&known)).unwrap().rules.remove(0);
    let id = |finding: &Finding| finding_id(FindingType::Leak, Kind::Device, None, &finding.stack);
    for (function, file, is_same) in [
        ("operator()<int>", "/build/upload.cpp", true),
        ("operator()", "/src/decode.cpp", false),
        ("Conv::operator()", "/src/upload.cpp", false),
    ] {
        let other = lambda(function, file);
        assert_eq!((id(&other) == id(&known), rule.matches(&other)), (is_same, is_same), "{function}");
    }
}

#[test]
fn a_baseline_does_not_depend_on_how_the_test_runner_was_built() {
    let judged = |stack: &str, baseline: Option<Baseline>| {
        let mut finding = leak(Kind::Device, stack);
        let frames =
            finding.stack.iter().map(|frame| Frame { library: frame.is_test_runner(), ..frame.clone() });
        finding.stack = frames.collect();
        let mut report = Report { findings: vec![finding], ..Report::default() };
        Gate { baseline, ..Gate::default() }.judge(&mut report);
        report
    };
    let known = Baseline::of(&judged("A_Test::TestBody|testing::Test::Run|RUN_ALL_TESTS|main", None));
    for (stack, verdict) in [
        ("A_Test::TestBody|testing::internal::Handle|testing::UnitTest::Run", Verdict::Clean),
        ("A_Test::TestBody|@libgtest.so|run_suite|main", Verdict::Clean),
        ("B_Test::TestBody|testing::Test::Run|RUN_ALL_TESTS|main", Verdict::Findings),
    ] {
        assert_eq!(judged(stack, Some(known.clone())).verdict, verdict, "{stack}");
    }
}
