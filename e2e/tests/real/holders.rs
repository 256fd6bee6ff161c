//! What keeps CuPy's and JAX's arrays alive.

use std::time::Duration;

use hipleak_e2e::{Holders, Runtime};

fn holders(framework: &str) -> Holders {
    Holders(Runtime::hip7().command("python3"), framework.into())
}

#[test]
fn each_kind_of_holder_of_cupys_arrays() {
    holders("cupy").assert_each_kind(&[]);
}

#[test]
fn each_kind_of_holder_of_jaxs_arrays() {
    // On the null GPU, the rule for growth does not report the worker's short climb.
    let Holders(python, name) = holders("jax");
    // It takes minutes on a busy machine.
    Holders(python.time_out(Duration::from_secs(600)), name).assert_each_kind(&["view", "on_a_worker"]);
}

#[test]
fn a_failed_check_says_what_holds_an_array() {
    holders("cupy").assert_a_check_tells();
}

#[test]
fn a_peak_of_arrays_in_cycles_is_told() {
    holders("cupy").assert_the_collector_is_named();
}
