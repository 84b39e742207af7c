//! The `pmcprof` command.

#[global_allocator]
static ALLOCATOR: pmcprof::__Allocator = pmcprof::__Allocator;

fn main() -> std::process::ExitCode {
    pmcprof::__command_line()
}
