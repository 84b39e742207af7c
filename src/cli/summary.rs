//! What `run` says when the recording is over.

use std::io::{self, Write};
use std::path::Path;

use super::profile_file::DEFAULT_PROFILE;
use super::say;
use crate::profile::Profile;
use crate::record::live::Run;
use crate::report::analysis::view::View;
use crate::report::format::flat;
use crate::report::text::{counted, printable, quoted};

pub fn print(view: &View<'_>, Run { plan, outcome, ending, stack_bytes, .. }: &Run) {
    if let Some(signal) = ending.signal {
        let name = nix::sys::signal::Signal::try_from(signal)
            .map_or_else(|_| format!("signal {signal}"), |signal| signal.to_string());
        say(format_args!("the program was ended by {name}"));
    }
    let lacks_kernel = plan.uses_rings()
        && plan.events.iter().any(|sampled| sampled.event.modifiers.levels.is_none() && !sampled.levels.kernel);
    if lacks_kernel {
        say("sampled user mode only, since the kernel is off limits (kernel.perf_event_paranoid)");
    }
    if !outcome.tracing.handed_over.is_empty() {
        say(format_args!(
            "traced {} to read stacks too deep for the rings; --via mmap never traces",
            counted(outcome.tracing.handed_over.len() as u64, "thread")
        ));
    }
    if let Some(stack_bytes) = stack_bytes.filter(|&bytes| bytes < 60 << 10)
        && view
            .profile
            .sampled_events()
            .map(|(event, _)| &view.profile.summaries[event])
            .any(|event| event.truncated * 50 > event.sampled.samples)
    {
        say(format_args!(
            "with little lockable memory, only {} KiB of each stack was read; raise `ulimit -l`",
            stack_bytes.div_ceil(1024)
        ));
    }
    let mut summary = b"\n".to_vec();
    let _ = flat::write_summary(view, &mut summary).and_then(|()| io::stderr().write_all(&summary));
}

pub fn suggest_next(output: &Path, has_flamegraph: bool, profile: &Profile) {
    if profile.tallies.is_empty() || !output.is_file() {
        return;
    }
    let name = output.to_string_lossy();
    let file = if output == Path::new(DEFAULT_PROFILE) { String::new() } else { format!(" {}", quoted(&name)) };
    let mut next = format!("pmcprof report --format graph{file}");
    if !has_flamegraph {
        next += &format!("   or   pmcprof flamegraph{file}");
    }
    if let Some((_, other)) =
        profile.sampled_events().skip(1).find(|(_, event)| !event.is_estimated && !event.is_in_set)
    {
        next += &format!("   or   pmcprof report --event {}{file}", quoted(&other.name));
    }
    let _ = writeln!(io::stderr(), "\n{}", printable(&format!("Wrote {name}. Next: {next}")));
}
