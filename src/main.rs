//! The `pmcprof` command.

fn main() -> std::process::ExitCode {
    pmcprof::__command_line()
}
