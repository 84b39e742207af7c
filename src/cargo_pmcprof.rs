//! `cargo pmcprof`. The `pmcprof` beside this program does the work, so that the profiler is installed only once.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let pmcprof = std::env::current_exe().map_or("pmcprof".into(), |own| own.with_file_name("pmcprof"));
    let error = Command::new(&pmcprof).arg0("cargo-pmcprof").args(std::env::args_os().skip(1)).exec();
    eprintln!("pmcprof: cannot run {}: {error}; install pmcprof again", pmcprof.display());
    ExitCode::from(125)
}
