//! The test bed without hipleak. A failure here is not the product's.

use hipleak_e2e::{MIB, Runtime};

#[test]
fn the_ledger_shows_what_a_program_lost() {
    for hip in Runtime::on_null_gpu() {
        let app = hip.app("field/overflow_scratch");
        let leaky = app.bare().assert_code(0).ledger().final_vram();
        let fixed = app.arg("fixed").bare().assert_code(0).ledger().final_vram();
        // The runtime asks the driver for whole blocks of 2 MiB, so 3 MiB cost 4.
        let lost = leaky - fixed;
        assert!((18 * MIB..=26 * MIB).contains(&lost), "{hip} lost {lost}");
    }
}
