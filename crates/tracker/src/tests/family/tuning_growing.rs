//! The climbs on which the rule's thresholds are chosen.

use std::collections::VecDeque;

use hipleak_recording::Effort;

use super::{Run, Shape};
use crate::tests::{MIB, SECOND};

pub const SHAPES: [Shape; 20] = [
    ("A block kept at each step", |run| run.each_step(|run, _| run.keep(1))),
    ("A block kept at random, at one step in eight", random_leak),
    ("A block kept every hundred steps, under churn from the same site", slow_leak_under_churn),
    ("A slow leak after a large load from the same site", leak_after_a_load),
    ("A leak beside a varying number of requests in flight", leak_beside_requests_in_flight),
    ("One block, replaced by ever larger ones", ever_larger_block),
    ("A leak spread over 200 sites with one native caller", leak_over_200_sites),
    ("A leak in the last tenth of the loop", leak_in_the_last_tenth),
    ("One block kept in each of five epochs", leak_in_five_epochs),
    ("A server whose bursts of requests lie between idle times", bursts_of_requests),
    ("A kilobyte a step, beside 64 MiB temporaries from the same site", kilobyte_beside_churn),
    ("A hundred steps within a millisecond", quick_steps),
    ("Up to six blocks of random sizes kept at each step", several_of_any_size),
    ("A leak that starts in mid-run, at a site with a full ring", leak_beside_a_ring),
    ("Buffers that go at each epoch's end, but for a few", residue_of_epochs),
    ("A leak that gets faster", faster_and_faster),
    ("A leak in a loop that a final test and a checkpoint follow", leak_then_test),
    ("A leak of any pace that ends in running out of memory", leak_until_full),
    ("A copy of the model kept after each of 6 to 12 epochs", copy_each_epoch),
    ("A leak that begins once a warm-up's blocks are freed", after_warm_up),
];

fn random_leak(run: &mut Run) {
    run.each_step(|run, _| {
        let leaks = run.one_in(8);
        run.keep(leaks.into());
    });
}

fn slow_leak_under_churn(run: &mut Run) {
    run.steps *= 4;
    run.each_step(|run, step| {
        run.churn(3);
        run.keep((step % 100 == 0).into());
    });
}

fn leak_after_a_load(run: &mut Run) {
    let load = run.share_of_steps(5..=30);
    run.each_step(|run, step| run.keep(if step < load { 5 } else { (step % 4 == 0).into() }));
}

fn leak_beside_requests_in_flight(run: &mut Run) {
    let mut requests = VecDeque::new();
    run.each_step(|run, step| {
        requests.extend(run.program.mallocs(run.site, run.random.u64(0..=2), MIB));
        let done = requests.len().saturating_sub(run.random.usize(5..25));
        run.program.free(requests.drain(..done.min(3)));
        run.keep((step % 5 == 0).into());
    });
    run.kept.extend(requests);
}

fn ever_larger_block(run: &mut Run) {
    let frees_first = run.random.bool();
    run.each_step(|run, step| {
        run.resize((!frees_first && step > 0).into());
        run.kept.push_back(run.program.malloc(run.site, MIB + step * MIB / 64));
        run.resize(1);
    });
}

fn leak_over_200_sites(run: &mut Run) {
    run.each_step(|run, _| {
        run.site = run.program.site_through(0x2000, &format!("handler_{}", run.random.u32(0..200)));
        run.keep(1);
    });
}

fn leak_in_the_last_tenth(run: &mut Run) {
    run.each_step(|run, step| if step < run.steps * 9 / 10 { run.churn(2) } else { run.keep(1) });
}

fn leak_in_five_epochs(run: &mut Run) {
    let epoch = run.steps / 5;
    run.each_step(|run, step| run.keep((step % epoch == epoch - 1).into()));
}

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

fn copy_each_epoch(run: &mut Run) {
    let (epoch, tensors) = (run.steps / run.random.u64(6..=12), run.random.u64(4..=30));
    run.each_step(|run, step| {
        for _ in 0..tensors * u64::from(step % epoch == epoch - 1) {
            run.keep_of_any_size();
            run.program.work(Effort::Copy);
        }
    });
}

fn after_warm_up(run: &mut Run) {
    for _ in 0..run.random.u64(3..=30) {
        run.step("warm_up");
        run.keep(1);
    }
    run.resize(0);
    run.each_step(|run, _| run.keep(1));
}
