//! `cargo pmcprof`.

use crate::first_screen::line_with;
use crate::harness::{FAULTS, Scratch, assert_contains};

/// A workspace whose manifest asks for all that spoils a profile.
const PACKAGE: &str = r#"mkdir -p app/src app/examples app/tests app/benches .cargo
cat >Cargo.toml <<END
[workspace]
members = ["app"]
resolver = "2"
[profile.release]
opt-level = 0
strip = true
[profile.release.package.app]
debug = false
END
printf '[env]\nFROM_CONFIG = "set"\n' >.cargo/config.toml
printf '[package]\nname = "app"\nedition = "2021"\n[features]\nextra = []\n[[bench]]\nname = "speed"\nharness = false\n' >app/Cargo.toml
cat >app/src/lib.rs <<END
#[inline(always)]
pub fn touch() {
    for _ in 0..5 {
        let mut memory = std::hint::black_box(vec![0_u8; 40 << 20]);
        for at in 0..400 { memory[at << 12] = 1 }
        std::hint::black_box(memory);
    }
}
#[test]
fn in_unit_test() { touch(); assert!(std::path::Path::new("src/lib.rs").exists()) }
END
cat >app/src/main.rs <<END
fn main() {
    app::touch();
    println!("{:?} {} {}", std::env::args().skip(1).collect::<Vec<_>>(), cfg!(feature = "extra"), std::env::var("FROM_CONFIG").unwrap());
    std::process::exit(4)
}
END
echo 'fn main() { app::touch() }' | tee app/examples/demo.rs >app/benches/speed.rs
echo '#[test] fn in_test() { app::touch() }' >app/tests/whole.rs"#;

fn cargo(arguments: &str) -> String {
    let folder = std::path::Path::new(env!("CARGO_BIN_EXE_cargo-pmcprof")).parent().unwrap().display();
    // Cargo would prefer an installed copy, unless the PATH has its own folder too.
    let path = format!("{folder}:$PATH:${{CARGO_HOME:-$HOME/.cargo}}/bin");
    format!("unset CARGO_TARGET_DIR; PATH={path} cargo pmcprof {FAULTS} {arguments}")
}

#[test]
fn each_kind_of_target_is_built_for_profiling_and_run_as_cargo_would() {
    let scratch = Scratch::after(PACKAGE);
    let finished = scratch.try_sh(&cargo("--release -F extra -p app -- 'a b' --bin"));
    assert_eq!((finished.code, &*finished.stdout), (Some(4), "[\"a b\", \"--bin\"] true set\n"), "{}", finished.stderr);
    for (arguments, caller) in [
        (None, "app::main"),
        (Some("--example demo"), "demo::main"),
        (Some("--bench=speed -q"), "speed::main"),
        (Some("--test whole -- in_test"), "whole::in_test"),
        (Some("--unit-test"), "app::in_unit_test"),
    ] {
        let recorded = arguments.map_or_else(|| scratch.recorded(), |arguments| scratch.record_with(&cargo(arguments)));
        assert!(recorded.weight(&format!("{caller};app::touch")) > 0, "{caller} in {:#?}", recorded.stacks);
        assert!(recorded.stacks.iter().all(|(stack, _)| !stack.starts_with("cargo") && !stack.starts_with("rustc")));
        assert_eq!(recorded.json["hints"], serde_json::json!([]));
    }
    assert!(!scratch.path("target/release").exists() && !scratch.path("app/pmcprof.out").exists());

    for (arguments, words) in [("--bin nothing", "no bin target"), ("--tests", "choose one with")] {
        let finished = scratch.try_sh(&cargo(arguments));
        assert_eq!(finished.code, Some(125));
        assert_contains(&finished.stderr, words);
    }
    let around_cargo = scratch.try_sh("pmcprof run cargo test --help").stderr;
    assert_contains(line_with(&around_cargo, "this includes the build"), "`cargo pmcprof --unit-test`");
}
