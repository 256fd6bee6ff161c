//! One finding for each cause and site, and each byte once.

mod synthetic;

use hipleak_analysis::Builder;
use hipleak_recording::kind::Kind;
use hipleak_recording::{
    HandleRecord, Misuse, Module, ModuleId, Place, PoolRecord, RawFrame, Slot, StackId, State, Trouble,
};
use hipleak_report::{Finding, Report, Role, Verdict};
use hipleak_symbols::SymbolOptions;
use synthetic::{Synthetic, judged, merged, outline};

fn roles(finding: &Finding) -> Vec<(Role, &str)> {
    finding.related.iter().map(|related| (related.role, related.call.as_deref().unwrap())).collect()
}

/// A live mipmap of 1000 bytes, and a live view of it.
fn mipmap_with_view() -> (Synthetic, Slot<HandleRecord>, Slot<HandleRecord>) {
    let mut app = Synthetic::new();
    let mipmaps = app.site(Kind::Mipmap, "hipMallocMipmappedArray", "make:1");
    let views = app.site(Kind::View, "hipGetMipmappedArrayLevel", "view:2");
    let mipmap = app.create(mipmaps, 1000);
    let view = app.create_from(views, 0, mipmap);
    (app, mipmap, view)
}

fn free(app: &mut Synthetic, handle: Slot<HandleRecord>) {
    let place = app.place("free", "free:3");
    app.release(handle, place);
}

fn texture(app: &mut Synthetic, parent: Slot<HandleRecord>) -> Slot<HandleRecord> {
    let textures = app.site(Kind::Texture, "hipCreateTextureObject", "bind:4");
    app.create_from(textures, 0, parent)
}

#[test]
fn a_leaked_mipmap_with_its_views_and_their_textures_is_one_leak() {
    let (mut app, _, view) = mipmap_with_view();
    texture(&mut app, view);
    let report = app.report();
    assert_eq!(outline(&report), ["leak mipmap 1 1000 make"]);
    assert_eq!(report.findings[0].children, [(Kind::View, 1), (Kind::Texture, 1)].into());
}

#[test]
fn a_pinned_parent_counts_once_across_sites() {
    let (mut app, mipmap, _) = mipmap_with_view();
    let later = app.site(Kind::View, "hipGetMipmappedArrayLevel", "later:5");
    app.create_from(later, 0, mipmap);
    app.create_from(later, 0, mipmap);
    free(&mut app, mipmap);
    let report = app.report();
    assert_eq!(outline(&report), ["dangling view 1 1000 view", "dangling view 2 0 later"]);
    let expected = [(Role::ParentCreated, "hipMallocMipmappedArray"), (Role::ParentReleased, "free")];
    assert_eq!(roles(&report.findings[0]), expected);
}

#[test]
fn a_texture_pins_a_mipmap_through_a_released_view() {
    let (mut app, mipmap, view) = mipmap_with_view();
    texture(&mut app, view);
    free(&mut app, view);
    assert_eq!(outline(&app.report()), ["leak mipmap 1 1000 make", "dangling texture 1 0 bind"]);
    free(&mut app, mipmap);
    assert_eq!(outline(&app.report()), ["dangling texture 1 1000 bind"]);
}

#[test]
fn a_surface_pins_nothing() {
    let mut app = Synthetic::new();
    let arrays = app.site(Kind::Array, "hipMallocArray", "make:1");
    let surfaces = app.site(Kind::Surface, "hipCreateSurfaceObject", "draw:2");
    let array = app.create(arrays, 1000);
    app.create_from(surfaces, 0, array);
    assert_eq!(outline(&app.report()), ["leak array 1 1000 make"]);
    free(&mut app, array);
    assert_eq!(outline(&app.report()), ["dangling surface 1 0 draw"]);
}

#[test]
fn virtual_memory_counts_for_the_handle_then_the_mapping_and_never_the_range() {
    let mut app = Synthetic::new();
    let ranges = app.site(Kind::VmmRange, "hipMemAddressReserve", "reserve:1");
    let handles = app.site(Kind::VmmHandle, "hipMemCreate", "create:2");
    let mappings = app.site(Kind::VmmMapping, "hipMemMap", "map:3");
    app.create(ranges, 9000);
    let handle = app.create(handles, 1000);
    app.create_from(mappings, 1000, handle);
    app.create_from(mappings, 1000, handle);
    let range = "leak vmm_range 1 0 reserve";
    assert_eq!(outline(&app.report()), ["leak vmm_handle 1 1000 create", "leak vmm_mapping 2 0 map", range]);
    free(&mut app, handle);
    assert_eq!(outline(&app.report()), ["leak vmm_mapping 2 1000 map", range]);
}

#[test]
fn a_block_shows_where_its_pool_was_destroyed() {
    let mut app = Synthetic::new();
    let (created, destroyed) =
        (app.place("hipMemPoolCreate", "open:1"), app.place("hipMemPoolDestroy", "close:2"));
    app.0.pools.0.push(PoolRecord { number: 1, created, destroyed, ..PoolRecord::default() });
    let block = app.leak("take:3", 1000);
    app.handle(block).pool = Some(Slot::new(0)).into();
    let report = app.report();
    assert_eq!(outline(&report), ["leak device 1 1000 take"]);
    assert!(roles(&report.findings[0]).contains(&(Role::ParentReleased, "hipMemPoolDestroy")));
}

#[test]
fn what_a_reset_ended_is_a_leak_however_the_process_ended() {
    let mut app = Synthetic::new();
    let block = app.leak("early:1", 1000);
    app.reset(block);
    app.leak("late:2", 10);
    app.0.header.state = State::Open as u32;
    let report = app.report();
    assert_eq!(outline(&report), ["leak device 1 1000 early", "held device 1 10 late"]);
    assert_eq!(roles(&report.findings[0]), [(Role::Reset, "hipDeviceReset")]);
}

#[test]
fn an_ignored_handle_is_never_reported_and_hides_no_other() {
    let (mut app, mipmap, _) = mipmap_with_view();
    app.handle(mipmap).flags |= HandleRecord::IGNORED;
    assert_eq!(outline(&app.report()), ["leak view 1 0 view"]);
}

#[test]
fn nothing_is_called_a_leak_after_tracking_stopped() {
    let (mut app, mipmap, _) = mipmap_with_view();
    free(&mut app, mipmap);
    app.leak("make:1", 10);
    let leak_id = app.report().findings[1].id.clone();
    app.0.header.troubles = Trouble::NoRoom.bit();
    let report = app.report();
    assert_eq!(outline(&report), ["held view 1 1000 view", "held device 1 10 make"]);
    assert_eq!((report.verdict, &report.findings[1].id), (Verdict::Incomplete, &leak_id));
    app.0.header.troubles = Trouble::ForkedChild.bit();
    assert_eq!(outline(&app.report()), ["dangling view 1 1000 view", "leak device 1 10 make"]);
}

#[test]
fn a_running_process_is_a_gap_that_names_it() {
    let mut app = Synthetic::new();
    app.0.running = true;
    assert_eq!(app.report().verdict, Verdict::Clean, "it has already run its exit handlers");
    app.0.header.state = State::Open as u32;
    let report = app.report();
    assert_eq!(report.verdict, Verdict::Incomplete);
    assert!(report.incomplete[0].starts_with("app (pid 42): it is still running"), "{:?}", report.incomplete);
}

#[test]
fn a_handle_of_an_unknown_kind_is_a_gap() {
    let mut app = Synthetic::new();
    app.leak("make:1", 10);
    app.0.sites.0[0].kind = 250;
    assert_eq!(app.report().verdict, Verdict::Incomplete);
}

#[test]
fn misuse_comes_first_and_the_sites_of_one_id_stand_together() {
    let mut app = Synthetic::new();
    app.leak("split:1", 600);
    app.leak("single:2", 1000);
    app.leak("split:3", 500);
    let place = app.place("hipFree", "wrong:4");
    app.misuse(Misuse::NeverCreated, place, None, Place::default());
    let expected = [
        "misuse device 1 0 wrong",
        "leak device 1 600 split",
        "leak device 1 500 split",
        "leak device 1 1000 single",
    ];
    assert_eq!(outline(&app.report()), expected);
}

#[test]
fn equal_sites_merge_across_processes_and_stored_reports() {
    let (mut one, mut two) = (Synthetic::new(), Synthetic::new());
    one.leak("make:1 main:9", 10);
    one.leak("make:1 main:9", 10);
    two.leak("make:1 main:9", 5);
    let mut stored = Vec::new();
    merged([&one, &two]).write_json(&mut stored).unwrap();

    let mut builder = Builder::new(SymbolOptions::default());
    builder.add_recording(&two.0);
    builder.add_report(Report::from_json(&stored).unwrap());
    let report = judged(builder);
    assert_eq!(outline(&report), ["leak device 4 30 make"]);
    let shares: Vec<_> =
        report.findings[0].occurrences.iter().map(|share| (share.process, share.count)).collect();
    assert_eq!(shares, [(0, 1), (1, 2), (2, 1)]);
    assert!(report.findings[0].summary.starts_with("4 device blocks (30 B)"));
}

#[test]
fn an_id_survives_moved_lines_new_callers_and_library_frames() {
    let id = |stack: &str| {
        let mut app = Synthetic::new();
        app.leak(stack, 1);
        app.report().findings[0].id.clone()
    };
    let original = id("a:1 b:2 c:3 main:4");
    assert_eq!(original, "2227b7315cb4", "stored baselines hold this value");
    assert_eq!(id("torch.empty:7 a:5 torch.call:8 b:6 c:7 new_test:1 main:4"), original);
    assert_ne!(id("a:1 b:2 d:3 main:4"), original);
    assert_ne!(id("torch.empty:1"), id("torch.zeros:1"), "with no code of the user's, the library's counts");
}

#[test]
fn huge_numbers_and_endless_chains_still_give_a_report() {
    let (mut app, _, mut view) = mipmap_with_view();
    for _ in 0..20_000 {
        view = app.create_from(Slot::new(1), u64::MAX, view);
    }
    app.leak("make:1", u64::MAX);
    app.leak("make:1", u64::MAX);
    assert_eq!(outline(&app.report())[0], format!("leak device 2 {} make", u64::MAX));
}

#[test]
fn a_module_that_is_a_fifo_or_a_device_is_not_opened() {
    let folder = tempfile::tempdir().unwrap();
    let fifo = folder.path().join("fifo");
    assert!(std::process::Command::new("mkfifo").arg(&fifo).status().unwrap().success());
    for path in [fifo, "/dev/zero".into()] {
        let mut app = Synthetic::new();
        app.leak("make:1", 1);
        app.0.modules.insert(
            ModuleId(1),
            Module { id: ModuleId(1), path, build_id: Some("abcd".into()), ..Module::default() },
        );
        app.0.stacks.insert(StackId(1), vec![RawFrame::Native { module: ModuleId(1), offset: 16 }]);
        let report = app.report();
        assert_eq!((outline(&report), report.remarks.len()), (vec!["leak device 1 1 ?".to_owned()], 1));
    }
}
