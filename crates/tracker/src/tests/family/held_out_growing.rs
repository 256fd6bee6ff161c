//! Climbs that are kept out of the tuning.

use hipleak_recording::Effort;

use super::{Run, Shape};
use crate::tests::{MIB, SECOND};

pub const SHAPES: [Shape; 19] = [
    ("A block kept at each logging interval", each_interval),
    ("A leak in every other stretch of twenty steps", on_and_off),
    ("A block kept for each batch of the evaluations only", in_evaluations),
    ("Two blocks made at each step, of which one is freed", one_of_two),
    ("Sessions that mostly end, and sometimes do not", abandoned_sessions),
    ("An error path that leaks in short runs of bad requests", bad_spells),
    ("A leak that goes on at half its pace after a change of batch size", half_pace),
    ("A result uploaded and kept at each step", uploads),
    ("A leak from a pool of three lines in turn", three_lines),
    ("Retries, of which only the last frees its block", retries),
    ("A leak beside a second model that is loaded in mid-run", beside_a_load),
    ("A cache whose keys never repeat, with a few hits at first", unique_keys),
    ("A queue whose producer is a little faster than its consumer", backlog),
    ("A leak through two loops, pre-training and fine-tuning", two_loops),
    ("A marked loop that keeps a block every third step", marked),
    ("Ever longer sequences, each of which is kept", longer_sequences),
    ("A day and night of requests, with health checks between them", day_and_night),
    ("A leak that fills the device, after which every request fails", failing_server),
    ("A leak of which a clean-up frees a third now and then", partly_cleaned),
];

fn each_interval(run: &mut Run) {
    let interval = run.random.u64(5..=25);
    run.each_step(|run, step| run.keep((step % interval == 0).into()));
}

fn on_and_off(run: &mut Run) {
    run.each_step(|run, step| run.keep((step / 20 % 2 == 1 || step + 20 > run.steps).into()));
}

fn in_evaluations(run: &mut Run) {
    let epochs = run.random.u64(5..=10);
    for _ in 0..epochs {
        (0..run.steps / epochs).for_each(|_| run.step("train"));
        for _ in 0..10 {
            run.step("evaluate");
            run.keep(1);
        }
    }
}

fn one_of_two(run: &mut Run) {
    run.each_step(|run, _| {
        run.keep(2);
        run.launch(1);
        run.program.free(run.kept.pop_back());
    });
}

fn abandoned_sessions(run: &mut Run) {
    let mut open = Vec::new();
    run.each_step(|run, _| {
        open.push(run.program.malloc(run.site, MIB));
        if open.len() > 6 {
            let session = open.swap_remove(run.random.usize(0..open.len()));
            if run.one_in(6) { run.kept.push_back(session) } else { run.program.free([session]) }
        }
    });
    run.kept.extend(open);
}

fn bad_spells(run: &mut Run) {
    let mut left = 0u64;
    run.each_step(|run, _| {
        left = if run.one_in(15) { run.random.u64(2..=6) } else { left.saturating_sub(1) };
        run.keep(left.min(1));
    });
}

fn half_pace(run: &mut Run) {
    let change = run.share_of_steps(20..=60);
    run.each_step(|run, step| run.keep(if step < change { 2 } else { 1 }));
}

fn uploads(run: &mut Run) {
    run.each_step(|run, _| {
        run.keep(1);
        run.program.work(Effort::Copy);
    });
}

fn three_lines(run: &mut Run) {
    run.each_step(|run, step| {
        run.site = run.program.site_through(0x2000, &format!("handler_{}", step % 3));
        run.keep(1);
    });
}

fn retries(run: &mut Run) {
    run.each_step(|run, _| {
        for _ in 0..run.random.u64(1..=3) {
            run.keep(1);
            run.launch(1);
        }
        run.program.free(run.kept.pop_back());
    });
}

fn beside_a_load(run: &mut Run) {
    let (when, tensors) = (run.share_of_steps(20..=80), run.random.u64(20..=100));
    run.each_step(|run, step| {
        run.keep(1);
        run.load("load_second", if step == when { tensors } else { 0 }, false);
    });
}

fn unique_keys(run: &mut Run) {
    run.each_step(|run, step| {
        let hits = step < 40 && run.one_in(2);
        run.keep((!hits).into());
    });
}

fn backlog(run: &mut Run) {
    run.each_step(|run, _| {
        let (produced, consumed) = (run.random.u64(1..=3), run.random.u64(1..=2));
        run.keep(produced);
        run.resize((run.kept.len() as u64).saturating_sub(consumed));
    });
}

fn two_loops(run: &mut Run) {
    run.each_step(|run, _| run.keep(1));
    for _ in 0..run.share_of_steps(20..=100) {
        run.step("tune");
        run.keep(1);
    }
}

fn marked(run: &mut Run) {
    run.each_step(|run, step| {
        run.program.work(Effort::Mark);
        run.keep((step % 3 == 0).into());
    });
}

fn longer_sequences(run: &mut Run) {
    run.each_step(|run, step| run.kept.push_back(run.program.malloc(run.site, (step + 1) * 4096)));
}

fn day_and_night(run: &mut Run) {
    for hour in 0..48 {
        for _ in 0..if hour % 24 < 8 { 1 } else { run.random.u64(3..=10) } {
            run.step("serve");
            run.keep(1);
        }
        (0..4).for_each(|_| run.program.work(Effort::Other));
        run.program.wait(3600 * SECOND);
    }
}

fn failing_server(run: &mut Run) {
    for _ in 0..run.random.u64(10..=60) {
        run.step("serve");
        run.kept.push_back(run.program.malloc(run.site, 256 * MIB));
    }
    for _ in 0..run.random.u64(1..=200) {
        run.step("serve");
        run.program.run_out(run.site);
    }
}

fn partly_cleaned(run: &mut Run) {
    let period = run.random.u64(10..=30);
    run.each_step(|run, step| {
        run.keep(1);
        if step % period == period - 1 {
            run.resize(run.kept.len() as u64 - period / 3);
        }
    });
}
