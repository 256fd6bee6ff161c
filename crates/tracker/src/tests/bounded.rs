//! Healthy programs whose loop looks like one that leaks, each beside the leak that is most like it.

use hipleak_recording::Effort;

use super::{Handle, MIB, Program};

/// Each step makes a temporary, launches two kernels on it, and keeps a result if `keeper` names a site.
fn steps(program: &Program, function: &str, count: u64, keeper: Option<&str>) -> Vec<Handle> {
    let step = |_| {
        let temporary = program.malloc(program.site(function), 16 * MIB);
        launch(program, 2);
        program.free([temporary]);
        keeper.map(|keeper| program.malloc(program.site(keeper), MIB))
    };
    (0..count).filter_map(step).collect()
}

fn collect(program: &Program, count: u64) -> Vec<Handle> {
    steps(program, "train", count, Some("keep"))
}

fn launch(program: &Program, count: u64) {
    (0..count).for_each(|_| program.work(Effort::Launch));
}

fn copy(program: &Program, count: u64) {
    (0..count).for_each(|_| program.work(Effort::Copy));
}

/// The body returns what the teardown frees.
fn judge(body: impl FnOnce(&Program) -> Vec<Handle>) -> &'static str {
    let program = Program::new();
    program.free(body(&program));
    match program.report().findings.as_slice() {
        [] => "quiet",
        findings if findings.iter().any(|finding| finding.fails) => "fails",
        _ => "shown",
    }
}

#[test]
fn results_pass_if_the_work_that_follows_goes_over_them() {
    let followed_by = |after: fn(&Program, &mut Vec<Handle>)| {
        judge(|program| {
            let mut results = collect(program, 120);
            after(program, &mut results);
            results
        })
    };
    assert_eq!(followed_by(|program, _| launch(program, 120)), "shown");
    assert_eq!(followed_by(|program, _| launch(program, 70)), "fails");
    let scores = |program: &Program, _: &mut _| {
        (0..120).for_each(|_| program.free([program.malloc(program.site("score"), 512)]));
    };
    assert_eq!(followed_by(scores), "shown");
    assert_eq!(followed_by(|program, _| drop(steps(program, "evaluate", 8, None))), "fails");
    assert_eq!(followed_by(|program, _| drop(steps(program, "evaluate", 60, None))), "fails");
    let one_block = |program: &Program, bytes| program.free([program.malloc(program.site("last"), bytes)]);
    for (bytes, judgment) in [(120 * MIB, "shown"), (512 * MIB, "fails")] {
        let summary = |program: &Program| {
            let results = collect(program, 120);
            one_block(program, bytes);
            results
        };
        assert_eq!(judge(summary), judgment, "{bytes}");
    }
    let works_off = |program: &Program, results: &mut Vec<Handle>| {
        for (number, result) in (0..).zip(results.drain(..)) {
            launch(program, u64::from(number % 3 > 0));
            program.free([result]);
        }
    };
    assert_eq!(followed_by(works_off), "shown");
}

#[test]
fn results_may_be_read_after_an_evaluation_and_a_save() {
    for (reads, judgment) in [(120, "shown"), (0, "fails")] {
        let train = |program: &Program| {
            let blocks = [program.mallocs(program.site("load"), 20, MIB), collect(program, 120)].concat();
            for _ in 0..10 {
                copy(program, 1);
                steps(program, "evaluate", 1, None);
            }
            copy(program, 20 + reads);
            blocks
        };
        assert_eq!(judge(train), judgment, "{reads}");
    }
}

#[test]
fn a_loop_that_uploads_is_no_load_if_it_computes_with_a_model_or_saves_it() {
    for (launches, saves, judgment) in [(2, true, "fails"), (8, false, "shown"), (2, false, "quiet")] {
        let train = |program: &Program| {
            let mut blocks = program.mallocs(program.site("load"), 40, MIB);
            for _ in 0..200 {
                copy(program, 1);
                launch(program, launches);
                blocks.push(program.malloc(program.site("keep"), MIB));
            }
            if saves {
                copy(program, 40)
            } else {
                drop(steps(program, "evaluate", 20, None))
            }
            blocks
        };
        assert_eq!(judge(train), judgment, "{launches} {saves}");
    }
}

#[test]
fn the_waits_of_an_exit_hide_no_climb() {
    let serve = |program: &Program| {
        let answer = |_| {
            copy(program, 2);
            launch(program, 1);
            program.malloc(program.site("keep"), MIB)
        };
        let answers = (0..120).map(answer).collect();
        (0..50).for_each(|_| program.work(Effort::Other));
        answers
    };
    assert_eq!(judge(serve), "shown");
}

#[test]
fn an_evaluation_has_as_many_steps_as_its_outer_loop() {
    let evaluated = judge(|program| {
        let results = collect(program, 120);
        for _ in 0..20 {
            program.free([program.malloc(program.site("batch"), MIB)]);
            (0..6).for_each(|_| program.free([program.malloc(program.site("layer"), MIB)]));
        }
        results
    });
    assert_eq!(evaluated, "fails");
}

#[test]
fn the_last_of_several_piles_passes_however_high_it_is() {
    for (last_epoch, judgment) in [(30, "quiet"), (200, "shown"), (2000, "shown")] {
        let epochs = |program: &Program| {
            (0..3).for_each(|_| program.free(collect(program, 10)));
            collect(program, last_epoch)
        };
        assert_eq!(judge(epochs), judgment, "{last_epoch}");
    }
}

#[test]
fn one_small_pile_of_a_warm_up_excuses_no_long_climb() {
    for (later_steps, judgment) in [(200, "shown"), (2000, "fails")] {
        let warmed_up = |program: &Program| {
            program.free(collect(program, 10));
            collect(program, later_steps)
        };
        assert_eq!(judge(warmed_up), judgment, "{later_steps}");
    }
}

#[test]
fn one_pass_over_what_was_loaded_passes() {
    for (layers, judgment) in [(100, "shown"), (70, "fails"), (130, "fails")] {
        let forward = |program: &Program| {
            let mut blocks = program.mallocs(program.site("load"), layers, MIB);
            for _ in 0..100 {
                steps(program, "layer", 1, None);
                blocks.push(program.malloc(program.site("activation"), 16 * MIB));
            }
            blocks
        };
        assert_eq!(judge(forward), judgment, "{layers}");
    }
    let keeps_little_of_its_work =
        |program: &Program| [program.mallocs(program.site("load"), 100, MIB), collect(program, 100)].concat();
    assert_eq!(judge(keeps_little_of_its_work), "fails");
}

#[test]
fn a_pass_whose_sites_come_round_twice_in_a_layer_is_one_pass() {
    let forward = |program: &Program| {
        let mut blocks = program.mallocs(program.site("load"), 100, MIB);
        for _ in 0..100 {
            let halfway = program.malloc(program.site("add"), 16 * MIB);
            steps(program, "multiply", 1, None);
            program.free([halfway]);
            blocks.push(program.malloc(program.site("add"), 16 * MIB));
            steps(program, "multiply", 1, None);
        }
        blocks
    };
    assert_eq!(judge(forward), "shown");
}

#[test]
fn a_model_that_is_only_built_passes() {
    let cases = [
        (0, 100, 4096, "shown"),
        (2, 100, 4096, "shown"),
        (0, 1000, 4096, "fails"),
        (0, 100, MIB, "fails"),
        (10, 100, 4096, "fails"),
    ];
    for (loaded, layers, bias, judgment) in cases {
        let build = |program: &Program| {
            let earlier = program.mallocs(program.site("load"), loaded, MIB);
            let tensor = |(name, bytes)| {
                launch(program, 1);
                program.malloc(program.site(name), bytes)
            };
            (0..layers).flat_map(|_| [("weight", MIB), ("bias", bias)]).map(tensor).chain(earlier).collect()
        };
        assert_eq!(judge(build), judgment, "{loaded} {layers} {bias}");
    }
}

#[test]
fn two_dozen_rises_are_many_only_in_the_main_loop() {
    for (earlier_steps, judgment) in [(500, "shown"), (0, "fails")] {
        let phases = |program: &Program| {
            steps(program, "train", earlier_steps, None);
            let phase = |_| {
                steps(program, "try", 4, None);
                program.malloc(program.site("keep"), MIB)
            };
            (0..24).map(phase).collect()
        };
        assert_eq!(judge(phases), judgment, "{earlier_steps}");
    }
}

#[test]
fn a_load_does_not_make_a_climb_of_one_other_site() {
    for seed in 0..40 {
        let (program, mut chance) = (Program::new(), fastrand::Rng::with_seed(seed));
        let mut blocks = program.mallocs(program.site("load"), 8, MIB);
        for _ in 0..400 {
            steps(&program, "serve", 1, None);
            blocks.push(program.malloc(program.site("session"), MIB));
            if chance.u64(..100) < 18 + seed % 8 {
                program.free(blocks.drain(blocks.len().saturating_sub(4).max(8)..));
            }
        }
        program.free(blocks);
        let findings = program.report().findings;
        let mut shared = findings.iter().filter_map(|finding| finding.growth.as_ref()?.spread);
        assert!(shared.all(|spread| spread.sites > 1), "{seed}");
    }
}
