#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| pmcprof::fuzzing::parse_events(text));
