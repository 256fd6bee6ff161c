//! The healthy shapes on which the rule's thresholds are chosen.

use hipleak_recording::Effort;

use super::{Run, Shape};
use crate::tests::{MIB, SECOND};

pub const SHAPES: [Shape; 25] = [
    ("A load from one site, then a loop that churns there", load_then_steady_loop),
    ("A cache that reaches its limit by 75% of the loop", cache_with_a_limit),
    ("A cache of random keys, which fills ever more slowly", cache_of_random_keys),
    ("A ring of blocks of random sizes", ring),
    ("A sawtooth of two or more teeth", sawtooth),
    ("Two to six phases with different working sets", phases),
    ("A burst, a long computation, and the frees", burst_then_compute),
    ("Rising bursts on a flat floor", rising_bursts_on_a_flat_floor),
    ("A working set that wanders at random", wandering_working_set),
    ("A second model, loaded in mid-run", second_model),
    ("A long load that converts each tensor, and a short loop", converting_load),
    ("Buffers that pile up through epochs of uneven length", uneven_epochs),
    ("A cache of keys that are as unevenly used as words", cache_of_words),
    ("A pool that grows to the most requests ever in flight", high_water_pool),
    ("A cache that is emptied whenever it is full", flushed_cache),
    ("The last few checkpoints, of many tensors each", last_checkpoints),
    ("Sequences whose one block grows with each token", generated_sequences),
    ("Forty sites that each set up a workspace on first use", lazy_workspaces),
    ("Three models that are loaded, used and unloaded in turn", models_in_turn),
    ("A queue that a slower consumer works off before the end", drained_queue),
    ("A data set cached during the first of several epochs", cached_data_set),
    ("A model that is loaded bit by bit while the loop runs", background_load),
    ("Conversations that grow and end, several at a time", conversations),
    ("Results that are collected and then read one by one", read_results),
    ("Results that are collected and then joined", joined_results),
];

fn load_then_steady_loop(run: &mut Run) {
    let load = run.share_of_steps(5..=60);
    run.each_step(|run, step| if step < load { run.keep(2) } else { run.churn(3) });
}

fn cache_with_a_limit(run: &mut Run) {
    let (limit, evicts) = (run.share_of_steps(10..=75), run.random.bool());
    run.each_step(|run, step| {
        run.keep(evicts.into());
        run.resize(limit.min(step + 1));
    });
}

fn cache_of_random_keys(run: &mut Run) {
    let keys = run.share_of_steps(10..=30);
    run.each_step(|run, _| {
        let misses = run.random.u64(0..keys) >= run.kept.len() as u64;
        run.keep(misses.into());
    });
}

fn ring(run: &mut Run) {
    let size = run.random.u64(2..=64);
    run.each_step(|run, _| {
        run.keep_of_any_size();
        run.resize(size);
    });
}

fn sawtooth(run: &mut Run) {
    let period = run.share_of_steps(3..=50);
    run.each_step(|run, step| run.resize(step % period));
}

fn phases(run: &mut Run) {
    let length = run.share_of_steps(17..=50);
    run.each_step(|run, step| {
        if step % length == 0 {
            let working_set = run.random.u64(1..100);
            run.resize(working_set);
        }
    });
}

fn burst_then_compute(run: &mut Run) {
    let burst = run.share_of_steps(1..=30);
    run.each_step(|run, step| run.keep(if step < burst { 3 } else { 0 }));
}

fn rising_bursts_on_a_flat_floor(run: &mut Run) {
    run.each_step(|run, step| {
        run.resize(if step % 20 == 0 { step / 4 } else { 8 });
        run.resize(8);
    });
}

fn wandering_working_set(run: &mut Run) {
    let mut size = 30u64;
    run.each_step(|run, _| {
        size = (size + run.random.u64(0..=4)).saturating_sub(2).min(60);
        run.resize(size);
    });
}

fn second_model(run: &mut Run) {
    let (when, tensors) = (run.share_of_steps(20..=90), run.random.u64(50..=300));
    let (function, converts) =
        (if run.random.bool() { "load_weights" } else { "load_second" }, run.random.bool());
    run.each_step(|run, step| run.load(function, if step == when { tensors } else { 0 }, converts));
}

fn converting_load(run: &mut Run) {
    let tensors = run.random.u64(100..=500);
    run.load("convert_weights", tensors, true);
    run.steps /= 8;
    run.each_step(|_, _| {});
}

fn uneven_epochs(run: &mut Run) {
    let mut left = 0;
    run.each_step(|run, _| {
        if left == 0 {
            run.resize(0);
            left = run.share_of_steps(10..=25);
        }
        run.keep(1);
        left -= 1;
    });
}

fn cache_of_words(run: &mut Run) {
    let mut is_cached = vec![false; run.random.usize(10..=40)];
    run.each_step(|run, _| {
        let key = (is_cached.len() as f64).powf(run.random.f64()) as usize - 1;
        run.keep((!std::mem::replace(&mut is_cached[key], true)).into());
    });
}

fn high_water_pool(run: &mut Run) {
    run.each_step(|run, _| {
        let in_flight = (0..100).filter(|_| run.one_in(4)).count();
        run.resize(in_flight.max(run.kept.len()) as u64);
    });
}

fn flushed_cache(run: &mut Run) {
    let limit = run.share_of_steps(5..=20);
    run.each_step(|run, _| {
        let misses = run.one_in(2);
        run.resize((run.kept.len() as u64 + u64::from(misses)) % limit);
    });
}

fn last_checkpoints(run: &mut Run) {
    let (period, tensors, checkpoints) =
        (run.share_of_steps(5..=12), run.random.u64(5..=30), run.random.u64(2..=5));
    run.each_step(|run, step| {
        if step % period == 0 {
            run.keep(tensors);
            run.resize((run.kept.len() as u64).min(checkpoints * tensors));
        }
    });
}

fn generated_sequences(run: &mut Run) {
    let (mut tokens, mut length) = (0, 0);
    run.each_step(|run, _| {
        if tokens == length {
            run.resize(0);
            (tokens, length) = (0, run.random.u64(10..=60));
        }
        tokens += 1;
        run.kept.push_back(run.program.malloc(run.site, tokens * MIB));
        run.resize(1);
    });
}

fn lazy_workspaces(run: &mut Run) {
    let mut is_set_up = [false; 40];
    run.each_step(|run, _| {
        let operator = run.random.usize(0..is_set_up.len());
        run.site = run.program.site_through(0x2000, &format!("operator_{operator}"));
        run.keep((!std::mem::replace(&mut is_set_up[operator], true)).into());
    });
}

fn models_in_turn(run: &mut Run) {
    run.steps /= 3;
    for _ in 0..3 {
        run.resize(0);
        for _ in 0..run.random.u64(20..=200) {
            run.keep_of_any_size();
            run.program.work(Effort::Copy);
            run.program.wait(SECOND);
        }
        run.each_step(|_, _| {});
    }
}

fn drained_queue(run: &mut Run) {
    let turn = run.share_of_steps(30..=70);
    run.each_step(|run, step| {
        let length = if step < turn { step } else { turn * (run.steps - step) / (run.steps - turn) };
        run.keep((step < turn).into());
        run.resize(length);
    });
}

fn cached_data_set(run: &mut Run) {
    let batches = run.steps / run.random.u64(2..=10);
    run.each_step(|run, step| {
        if step < batches {
            run.keep(1);
            run.program.work(Effort::Copy);
        }
    });
}

fn background_load(run: &mut Run) {
    let start = run.share_of_steps(10..=40);
    let during = start..start + run.share_of_steps(10..=40);
    run.each_step(|run, step| run.load("load_second", during.contains(&step).into(), false));
}

fn conversations(run: &mut Run) {
    let mut pages = vec![Vec::new(); run.random.usize(2..=8)];
    run.each_step(|run, _| {
        let conversation = run.random.usize(0..pages.len());
        pages[conversation].push(run.program.malloc(run.site, MIB));
        if run.one_in(8) {
            run.program.free(pages[conversation].drain(..));
        }
    });
    run.kept.extend(pages.concat());
}

fn read_results(run: &mut Run) {
    run.each_step(|run, _| run.keep(1));
    (0..run.steps).for_each(|_| run.program.work(Effort::Copy));
}

fn joined_results(run: &mut Run) {
    run.each_step(|run, _| run.keep(1));
    run.kept.push_back(run.program.malloc(run.program.site("join"), run.steps * MIB));
    run.launch(1);
}
