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

const CACHES: &[(&str, Kind, &str)] = &[
    ("PyTorch", Kind::Device, "c10::hip::HIPCachingAllocator::Native::DeviceCachingAllocator::alloc_block"),
    (
        "PyTorch",
        Kind::Event,
        "c10::cuda::CUDACachingAllocator::Native::DeviceCachingAllocator::insert_events",
    ),
    ("PyTorch", Kind::Stream, "c10::hip::(anonymous namespace)::initDeviceStreamState"),
    ("PyTorch", Kind::Stream, "c10::hip::(anonymous namespace)::initSingleStream"),
    ("PyTorch", Kind::Stream, "@libc10_hip.so|c10::hip::getStreamFromPool"),
    (
        "PyTorch",
        Kind::Pinned,
        "at::cuda::(anonymous namespace)::CUDACachingHostAllocatorImpl::allocate_host_memory",
    ),
    ("PyTorch", Kind::Device, "rocblas_create_handle|hipblasCreate|at::cuda::getCurrentCUDABlasHandle"),
    ("PyTorch", Kind::Device, "hipblasLtCreate|at::cuda::getCurrentCUDABlasLtHandle"),
    ("PyTorch", Kind::Device, "rocblas_create_handle|miopenCreate|at::native::getMiopenHandle"),
    ("CuPy", Kind::Device, "__pyx_f_4cupy_4cuda_6memory_22SingleDeviceMemoryPool__try_malloc"),
    ("CuPy", Kind::Pinned, "__pyx_f_4cupy_4cuda_13pinned_memory_16PinnedMemoryPool_malloc"),
    ("CuPy", Kind::Module, "@/env/cupy/cuda/function.cpython-312-x86_64-linux-gnu.so"),
    ("Triton", Kind::Module, "loadBinary@/cache/hip_utils.so"),
    ("Triton", Kind::Module, "@/cache/hip_utils.cpython-312-x86_64-linux-gnu.so"),
    (
        "rocBLAS",
        Kind::Module,
        "Tensile::hip::SolutionAdapter::loadCodeObjectFile@librocblas.so|@librocblas.so",
    ),
    ("rocBLAS", Kind::Module, "@/lib/librocblas.so.5|rocblas_sgemm@/lib/librocblas.so.5"),
    ("hipBLASLt", Kind::Module, "@/lib/libhipblaslt.so.1"),
    ("hipBLASLt", Kind::Module, "TensileLite::hip::SolutionAdapter::loadCodeObject|@libhipblaslt.so"),
    ("MIOpen", Kind::Module, "@/lib/libMIOpen.so|miopen::Handle::LoadProgram"),
    ("MIOpen", Kind::Module, "miopen::HIPOCProgramImpl::HIPOCProgramImpl"),
    ("RCCL", Kind::Device, "mscclLoadAlgo_impl|mscclInit|ncclCommInitRank"),
    ("RCCL", Kind::Device, "mscclInitWorkFifoStatus|mscclInit|ncclCommInitRank"),
    ("RCCL", Kind::Device, "mscclSetupKernel|ncclAllReduce"),
    ("RCCL", Kind::Device, "ncclCudaCallocDebug<mscclFlag>|mscclInit|ncclCommInitRank"),
];

#[test]
fn each_default_rule_hides_its_cache_and_no_misuse_or_growth() {
    for &(set, kind, stack) in CACHES {
        assert_eq!(default_set_of(leak(kind, stack)).as_deref(), Some(set), "{stack}");
        for finding_type in [FindingType::Misuse, FindingType::Growth] {
            assert_eq!(default_set_of(Finding { finding_type, ..leak(kind, stack) }), None, "{stack}");
        }
    }
    for rule in Suppressions::default_sets().into_iter().flat_map(|set| set.rules) {
        assert!(CACHES.iter().any(|&(_, kind, stack)| rule.matches(&leak(kind, stack))), "{}", rule.text);
    }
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
