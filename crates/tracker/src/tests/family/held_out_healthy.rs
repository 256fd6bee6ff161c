//! Healthy shapes that are kept out of the tuning.

use hipleak_recording::Effort;

use super::{Run, Shape};
use crate::tests::{MIB, SECOND};

pub const SHAPES: [Shape; 25] = [
    ("A replay buffer that fills, and then replaces at random", replay_buffer),
    ("Gradients that add up over several steps", accumulated_gradients),
    ("The five best results so far", best_results),
    ("A vector of blocks that doubles when it is full", doubling_vector),
    ("Layers that are unfrozen one by one, early in the run", unfrozen_layers),
    ("An optimizer's state, made in the first step", optimizer_state),
    ("A graph for each batch size, captured before serving", captured_graphs),
    ("Experts that are loaded when a token first needs them", lazy_experts),
    ("Adapters that are loaded and evicted", adapters),
    ("A beam search that widens and narrows", beam_search),
    ("Clients that ramp up, stay and leave", ramped_clients),
    ("A tuner's trials, which go before the real loop", tuner_trials),
    ("A solver's basis, dropped at each restart", restarted_solver),
    ("A forward sweep that saves states, and a backward one that frees them", adjoint_sweep),
    ("A queue of prefetched batches, of varying depth", prefetches),
    ("A window of frames that is made twice as long in mid-run", longer_window),
    ("Five folds, each with a model and its validation's outputs", folds),
    ("Entries that expire after a number of steps", expiring_entries),
    ("A mesh that is refined a few times and then stays", refined_mesh),
    ("A collector that frees garbage at random times", collected_garbage),
    ("A model in shards, with a test after each", sharded_load),
    ("A model that is reloaded beside the old one, again and again", hot_reloads),
    ("A load that follows the hour of the day, for three days", daily_load),
    ("A cache that drops its older half when it is full", halved_cache),
    ("Plans for a dozen shapes, which come in a fixed order", shape_plans),
];

fn replay_buffer(run: &mut Run) {
    let limit = run.share_of_steps(20..=80) as usize;
    run.each_step(|run, _| {
        run.keep(1);
        if run.kept.len() > limit {
            run.program.free(run.kept.swap_remove_back(run.random.usize(0..limit)));
        }
    });
}

fn accumulated_gradients(run: &mut Run) {
    let (period, tensors) = (run.random.u64(4..=64), run.random.u64(1..=4));
    run.each_step(|run, step| run.resize((step % period + 1) * tensors));
}

fn best_results(run: &mut Run) {
    run.each_step(|run, step| {
        if run.random.u64(0..=step) < 5 {
            run.keep(1);
            run.resize((run.kept.len() as u64).min(5));
        }
    });
}

fn doubling_vector(run: &mut Run) {
    let most = run.share_of_steps(10..=40);
    run.each_step(|run, step| {
        if step.is_power_of_two() && step <= most {
            run.kept.push_back(run.program.malloc(run.site, step * MIB));
            run.resize(1);
        }
    });
}

fn unfrozen_layers(run: &mut Run) {
    let (period, layers) = (run.random.u64(3..=10), run.random.u64(6..=12));
    run.each_step(|run, step| run.resize(2 * (step / period).min(layers)));
}

fn optimizer_state(run: &mut Run) {
    let tensors = run.random.u64(50..=400);
    run.steps /= run.random.u64(1..=20);
    run.each_step(|run, step| {
        for _ in 0..tensors * u64::from(step == 0) {
            run.keep_of_any_size();
            run.launch(1);
        }
    });
}

fn captured_graphs(run: &mut Run) {
    for _ in 0..run.random.u64(10..=70) {
        run.step("capture");
        run.keep(1);
    }
    run.each_step(|_, _| {});
}

fn lazy_experts(run: &mut Run) {
    let mut is_loaded = vec![false; run.random.usize(8..=64)];
    run.each_step(|run, _| {
        for _ in 0..2 {
            let expert = run.random.usize(0..is_loaded.len());
            let is_new = !std::mem::replace(&mut is_loaded[expert], true);
            run.load("load_expert", 3 * u64::from(is_new), false);
        }
    });
}

fn adapters(run: &mut Run) {
    let (tensors, most) = (run.random.u64(4..=16), run.random.u64(2..=8));
    run.each_step(|run, _| {
        if run.one_in(10) {
            run.resize((run.kept.len() as u64).min((most - 1) * tensors));
            for _ in 0..tensors {
                run.keep(1);
                run.program.work(Effort::Copy);
            }
        }
    });
}

fn beam_search(run: &mut Run) {
    let length = run.random.u64(20..=80);
    run.each_step(|run, step| run.resize(1 + (step % length).min(length - step % length)));
}

fn ramped_clients(run: &mut Run) {
    let ramp = run.share_of_steps(15..=40);
    run.each_step(|run, step| run.resize(step.min(ramp).min(run.steps - step)));
}

fn tuner_trials(run: &mut Run) {
    for _ in 0..run.random.u64(20..=100) {
        run.keep(1);
        run.launch(10);
    }
    run.resize(1);
    run.each_step(|_, _| {});
}

fn restarted_solver(run: &mut Run) {
    let restart = run.random.u64(20..=100);
    run.each_step(|run, step| {
        run.resize(step % restart + 1);
        run.launch(step % restart / 4);
    });
}

fn adjoint_sweep(run: &mut Run) {
    run.each_step(|run, _| run.keep(1));
    while let Some(state) = run.kept.pop_back() {
        run.step("adjoint");
        run.program.free([state]);
    }
}

fn prefetches(run: &mut Run) {
    run.each_step(|run, _| {
        let fetched = run.random.u64(0..=2);
        run.keep(fetched);
        run.resize((run.kept.len() as u64).saturating_sub(1).min(16));
    });
}

fn longer_window(run: &mut Run) {
    let (window, change) = (run.random.u64(10..=50), run.share_of_steps(30..=60));
    run.each_step(|run, step| {
        run.keep(1);
        run.resize((run.kept.len() as u64).min(if step < change { window } else { 2 * window }));
    });
}

fn folds(run: &mut Run) {
    run.steps /= 5;
    for _ in 0..5 {
        run.resize(0);
        run.each_step(|_, _| {});
        for _ in 0..run.random.u64(55..=60) {
            run.step("validate");
            run.keep(1);
        }
    }
}

fn expiring_entries(run: &mut Run) {
    let (life, mut births) = (run.share_of_steps(10..=50), Vec::new());
    run.each_step(|run, step| {
        if run.one_in(2) {
            births.push(step);
            run.keep(1);
        }
        births.retain(|birth| birth + life > step);
        run.resize(births.len() as u64);
    });
}

fn refined_mesh(run: &mut Run) {
    let (period, levels) = (run.share_of_steps(5..=10), run.random.u64(3..=6));
    run.each_step(|run, step| run.resize(4 << (step / period).min(levels)));
}

fn collected_garbage(run: &mut Run) {
    let odds = run.random.u32(10..=40);
    run.each_step(|run, _| if run.one_in(odds) { run.resize(0) } else { run.keep(1) });
}

fn sharded_load(run: &mut Run) {
    for _ in 0..run.random.u64(4..=30) {
        run.load("load_shard", 10, false);
        run.step("check");
        run.program.wait(10 * SECOND);
    }
    run.each_step(|_, _| {});
}

fn hot_reloads(run: &mut Run) {
    let (period, tensors) = (run.share_of_steps(10..=35), run.random.u64(20..=100));
    run.each_step(|run, step| {
        if step % period == 0 {
            for _ in 0..tensors {
                run.keep_of_any_size();
                run.program.work(Effort::Copy);
            }
            run.resize(tensors);
        }
    });
}

fn daily_load(run: &mut Run) {
    let (peak, phase) = (run.random.f64() * 60.0 + 10.0, run.random.f64());
    run.each_step(|run, step| {
        let angle = (3.0 * step as f64 / run.steps as f64 + phase) * std::f64::consts::TAU;
        run.resize((peak * (1.0 + angle.sin())) as u64);
    });
}

fn halved_cache(run: &mut Run) {
    let limit = run.share_of_steps(10..=40);
    run.each_step(|run, _| {
        run.keep(1);
        if run.kept.len() as u64 == limit {
            run.resize(limit / 2);
        }
    });
}

fn shape_plans(run: &mut Run) {
    let period = run.random.u64(2..=12);
    run.each_step(|run, step| run.resize(3 * (step / period + 1).min(12)));
}
