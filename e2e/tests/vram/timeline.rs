use hipleak_e2e::{MIB, Runtime};

use crate::{app, numbers};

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
        let most = |device: usize| numbers(&report.process()["devices"][device]["timeline"]["most_bytes"]);
        let (early, late) = (most(0), most(1));
        let first_burst = early.iter().position(|&bytes| bytes == 908 * MIB).expect("the peak");
        assert!(late[..first_burst].iter().all(|&bytes| bytes == 0), "{early:?} {late:?}");
    }
}
