#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| pmcprof::fuzzing::read_profile(bytes));
