#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| hipleak_fuzz::baseline(input));
