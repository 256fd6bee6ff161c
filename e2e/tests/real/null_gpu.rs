//! What the other tests take for granted of the null GPU, shown without hipleak.

use hipleak_e2e::Runtime;

#[test]
fn a_copy_to_the_device_and_back_keeps_the_data() {
    Runtime::hip7().app("premises/round_trip").bare().assert_code(0);
}
