use hipleak_e2e::{MIB, Runtime};
use serde_json::Value;

use crate::{app, number};

fn numbers(series: &Value) -> Vec<u64> {
    series.as_array().expect("a series").iter().map(number).collect()
}

#[test]
fn a_burst_is_named_even_on_a_device_that_is_used_last() {
    for hip in Runtime::on_null_gpu() {
        let report = app(hip, "vram/bursts").run().report();
        for (device, peak, sites) in [(0, 908 * MIB, &["burst", "keep"][..]), (1, 500 * MIB, &["burst"])] {
            let timeline = &report.process()["devices"][device]["timeline"];
            let named = timeline["sites"].as_array().expect("sites").iter();
            let named: Vec<_> = named.map(|site| site["stack"][0]["function"].as_str().unwrap()).collect();
            assert_eq!(named, sites);
            assert_eq!(numbers(&timeline["most_bytes"]).into_iter().max(), Some(peak));
            assert_eq!(numbers(&timeline["bytes"]).last(), Some(&0));
        }
        let late = numbers(&report.process()["devices"][1]["timeline"]["most_bytes"]);
        assert!(late[..late.len() / 4].iter().all(|&bytes| bytes == 0), "{late:?}");
    }
}
