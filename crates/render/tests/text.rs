//! The text report, as its reader sees it.

mod synthetic;

use hipleak_analysis::Builder;
use hipleak_recording::kind::Kind;
use hipleak_recording::options::Options;
use hipleak_recording::{Misuse, Place, PoolRecord, RuntimeId, Slot, State};
use hipleak_render::at_exit;
use hipleak_render::text::{self, TextOptions};
use hipleak_report::Report;
use hipleak_symbols::SymbolOptions;
use insta::assert_snapshot;
use synthetic::{MIB, Synthetic, judged};

fn render(report: &Report, all: bool, color: bool) -> String {
    let options = TextOptions { all, color, report_command: Some("hipleak report out".into()) };
    text::to_string(report, &options)
}

fn plain(app: &Synthetic) -> String {
    render(&app.report(), false, false)
}

#[test]
fn dangling_views() {
    let mut app = Synthetic::new();
    let mipmaps = app.site(Kind::Mipmap, "hipMallocMipmappedArray", "upload:38 load_level:12 main:5");
    let views = app.site(Kind::View, "hipGetMipmappedArrayLevel", "upload:41 load_level:12 main:5");
    let freed = app.place("hipFreeMipmappedArray", "unload:60 main:6");
    for _ in 0..50 {
        let mipmap = app.create(mipmaps, 1_396_736);
        app.create_from(views, 0, mipmap);
        app.release(mipmap, freed);
    }
    assert_snapshot!(plain(&app));
}

#[test]
fn every_misuse() {
    let mut app = Synthetic::new();
    let streams = app.site(Kind::Stream, "hipStreamCreate", "open:3 main:5");
    let ranges = app.site(Kind::Registered, "hipHostRegister", "import:7 main:5");
    let textures = app.site(Kind::Texture, "hipCreateTextureObject", "bind:9 main:5");
    let (closed, freed) =
        (app.place("hipStreamDestroy", "close:20 main:6"), app.place("hipFreeArray", "drop:22 main:6"));
    for (misuse, call, site, released) in [
        (Misuse::SecondRelease, "hipStreamDestroy", Some(streams), closed),
        (Misuse::UseAfterRelease, "hipStreamSynchronize", Some(streams), closed),
        (Misuse::NeverCreated, "hipFree", None, Place::default()),
        (Misuse::WrongCall, "hipHostFree", Some(ranges), Place::default()),
        (Misuse::WrongOrder, "hipDestroyTextureObject", Some(textures), freed),
    ] {
        let place = app.place(call, "finish:30 main:7");
        app.misuse(misuse, place, site, released);
    }
    assert_snapshot!(plain(&app));
}

#[test]
fn leaks_with_a_pool_a_reset_and_children() {
    let mut app = Synthetic::new();
    let created = app.place("hipMemPoolCreate", "open_pool:10 main:2");
    let destroyed = app.place("hipMemPoolDestroy", "close_pool:20 main:8");
    let (used_bytes, high_water_bytes) = (256 * MIB, 300 * MIB);
    app.0.pools.0.push(PoolRecord {
        number: 1,
        created,
        destroyed,
        used_bytes,
        high_water_bytes,
        ..PoolRecord::default()
    });
    let blocks = app.site(Kind::Device, "hipMallocFromPoolAsync", "take:15 main:3");
    let block = app.create(blocks, 256 * MIB);
    app.handle(block).pool = Some(Slot::new(0)).into();
    let block = app.leak("torch.alloc:1 torch.empty:2 torch.linear:3 forward:44 main:4", 2 * MIB);
    app.reset(block);
    let arrays = app.site(Kind::Array, "hipMallocArray", "load_image:50 main:5");
    let textures = app.site(Kind::Texture, "hipCreateTextureObject", "bind:55 main:6");
    let array = app.create(arrays, MIB);
    app.create_from(textures, 0, array);
    app.0.runtimes.get_mut(&RuntimeId(0)).unwrap().unknown_calls = vec!["hipFutureCreate".into()];
    assert_snapshot!(plain(&app));
}

#[test]
fn a_killed_process() {
    let mut app = Synthetic::new();
    app.leak("serve:12 main:3", 3 * MIB / 2);
    app.0.header.state = State::Open as u32;
    assert_snapshot!(plain(&app));
}

#[test]
fn one_id_in_many_tests_and_ranks() {
    let mut builder = Builder::new(SymbolOptions::default());
    for rank in [0, 1, 2, 5] {
        let (mut app, test) = (Synthetic::new(), if rank < 5 { "test_add" } else { "test_mul" });
        app.0.process.command = vec![format!("./{test}"), "two words".into()];
        app.0.process.host = format!("node{}", rank / 2);
        app.0.process.environment = vec![("PYTEST_CURRENT_TEST".into(), format!("ops.py::{test} (call)"))];
        app.leak(&format!("allocate:5 to_sparse:20 reshape:31 {test}:7 run_all:80 main:3"), MIB);
        builder.add_recording(&app.0).rank = Some(rank);
    }
    assert_snapshot!(render(&judged(builder), false, false));
}

#[test]
fn ten_findings_are_shown_unless_all_are_asked_for() {
    let mut app = Synthetic::new();
    for size in 1..=12 {
        app.leak(&format!("make_{size}:1"), size);
    }
    let (short, full) = (plain(&app), render(&app.report(), true, false));
    assert!(short.contains("10. leak in make_3 ") && !short.contains("make_2"), "{short}");
    assert!(short.contains("… and 2 more findings (3 B)") && short.ends_with("hipleak report out --all\n"));
    assert!(full.contains("12. leak in make_1 ") && !full.contains("--all"), "{full}");
}

#[test]
fn a_failing_finding_comes_before_larger_ones_that_pass() {
    let (mut killed, mut leaky) = (Synthetic::new(), Synthetic::new());
    for size in 2..=12 {
        killed.leak(&format!("hold_{size}:1"), size);
    }
    killed.0.header.state = State::Open as u32;
    leaky.leak("forget:1", 1);
    let mut builder = Builder::new(SymbolOptions::default());
    builder.add_recording(&killed.0);
    builder.add_recording(&leaky.0);
    let text = render(&judged(builder), false, false);
    let heading = |start: &str| text.lines().find(|line| line.starts_with(start)).expect(&text);
    assert!(heading("10. held in hold_4 ").ends_with(", does not fail]"), "{text}");
    assert!(!heading("1. leak in forget ").contains("does not fail"), "{text}");
}

#[test]
fn findings_at_one_line_are_headed_by_the_caller_that_tells_them_apart() {
    let mut app = Synthetic::new();
    app.leak("allocate:5 reshape:31 test_add:7 main:3", 4);
    app.leak("allocate:5 reshape:31 test_mul:8 main:3", 3);
    app.leak("allocate:5 clone:20 test_copy:9 main:3", 2);
    app.leak("stage:6 test_copy:10 main:3", 1);
    let text = plain(&app);
    let headings = text.lines().filter(|line| line.contains("[id "));
    let callers: Vec<_> = headings.map(|line| line.split(", via ").nth(1)?.split(' ').next()).collect();
    assert_eq!(callers, [Some("test_add"), Some("test_mul"), None, None], "{text}");
    assert!(text.contains("2. leak in reshape at") && text.contains("3. leak in clone at"), "{text}");
}

#[test]
fn users_text_cannot_drive_the_terminal() {
    let mut app = Synthetic::new();
    app.leak("evil\x1b[2J\nhipleak\u{9b}:1", 1);
    app.0.noted_gaps.push("\x1b]0;title\x07".into());
    let text = plain(&app);
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    assert!(text.contains(r"evil\u{1b}[2J\nhipleak"), "{text}");
    assert!(render(&app.report(), false, true).contains("\x1b[31m"));
}

#[test]
fn a_clean_exit_is_silent() {
    let mut app = Synthetic::new();
    let clean = at_exit::report(&app.0, None, &Options::default(), false);
    assert_eq!((clean.text.as_str(), clean.worth_keeping), ("", false));
    assert_eq!(plain(&app), "hipleak: clean: no findings among 0 handles in 1 process.\n");
    app.leak("make:1", 1);
    let leaky = at_exit::report(&app.0, Some("my app.rec".as_ref()), &Options::default(), false);
    assert!(
        leaky.worth_keeping && leaky.text.contains("Next: hipleak report 'my app.rec'"),
        "{}",
        leaky.text
    );
}

#[test]
fn numbers_read_naturally() {
    assert_eq!(
        [0, 1023, 1024, 1536, MIB - 1, u64::MAX].map(hipleak_report::wording::bytes),
        ["0 B", "1023 B", "1 KiB", "1.5 KiB", "1 MiB", "16 EiB"]
    );
    assert_eq!(
        [0, 1_500_000, 90_000_000_000].map(hipleak_report::wording::duration),
        ["0 ns", "1.5 ms", "1.5 min"]
    );
    assert_eq!(
        [
            hipleak_report::wording::counted(1_002_003, "process"),
            hipleak_report::wording::counted(2, "library")
        ],
        ["1,002,003 processes", "2 libraries"]
    );
}
