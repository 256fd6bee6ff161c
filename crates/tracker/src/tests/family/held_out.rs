//! The shapes that are kept out of the tuning.

use hipleak_recording::Effort;

use super::{Run, Shape};
use crate::tests::{MIB, SECOND};

pub const GROWING: [Shape; 9] = [
    ("A server whose bursts of requests lie between idle times", bursts_of_requests),
    ("A kilobyte a step, beside 64 MiB temporaries from the same site", kilobyte_beside_churn),
    ("A hundred steps within a millisecond", quick_steps),
    ("Up to six blocks of random sizes kept at each step", several_of_any_size),
    ("A leak that starts in mid-run, at a site with a full ring", leak_beside_a_ring),
    ("Buffers that go at each epoch's end, but for a few", residue_of_epochs),
    ("A leak that gets faster", faster_and_faster),
    ("A leak in a loop that a final test and a checkpoint follow", leak_then_test),
    ("A leak of any pace that ends in running out of memory", leak_until_full),
];

pub const HEALTHY: [Shape; 11] = [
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
];

fn bursts_of_requests(run: &mut Run) {
    for _ in 0..run.random.u64(3..=12) {
        for _ in 0..run.random.u64(20..=60) {
            run.step("serve");
            run.keep(1);
        }
        run.program.wait(run.random.u64(1..=3600) * SECOND);
    }
}

fn kilobyte_beside_churn(run: &mut Run) {
    run.each_step(|run, _| {
        let temporaries = run.program.mallocs(run.site, run.random.u64(1..=4), 64 * MIB);
        run.kept.push_back(run.program.malloc(run.site, 1024));
        run.program.free(temporaries);
    });
}

fn quick_steps(run: &mut Run) {
    let scratch = run.program.site("scratch");
    for _ in 0..100 {
        let temporary = run.program.malloc(scratch, 8 * MIB);
        run.launch(1);
        run.keep(1);
        run.program.free([temporary]);
    }
}

fn several_of_any_size(run: &mut Run) {
    run.each_step(|run, _| (0..run.random.u64(0..=6)).for_each(|_| run.keep_of_any_size()));
}

fn leak_beside_a_ring(run: &mut Run) {
    let (start, size) = (run.share_of_steps(30..=70), run.random.u64(2..=32));
    run.each_step(|run, step| {
        run.keep(1);
        run.resize(size + step.saturating_sub(start));
    });
}

fn residue_of_epochs(run: &mut Run) {
    let (epoch, residue) = (run.share_of_steps(4..=12), run.random.u64(1..=3));
    run.each_step(|run, step| {
        run.keep(1);
        if step % epoch == epoch - 1 {
            run.resize((step / epoch + 1) * residue);
        }
    });
}

fn faster_and_faster(run: &mut Run) {
    run.each_step(|run, step| run.resize(step * step / run.steps));
}

fn leak_then_test(run: &mut Run) {
    run.each_step(|run, _| run.keep(1));
    (0..run.share_of_steps(5..=30)).for_each(|_| run.step("test"));
    (0..run.random.u64(0..=80)).for_each(|_| run.program.work(Effort::Copy));
}

fn leak_until_full(run: &mut Run) {
    for _ in 0..run.random.u64(4..=60) {
        (0..run.random.u64(1..=3)).for_each(|_| run.step("train"));
        run.kept.push_back(run.program.malloc(run.site, 256 * MIB));
    }
    run.program.run_out(if run.random.bool() { run.site } else { run.program.site("train_0") });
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
