//! What `run` says when the recording is over.

use std::io::{self, Write};
use std::path::Path;
use std::sync::atomic::Ordering::Relaxed;

use super::profile_file::DEFAULT_PROFILE;
use super::{LINES_SAID, say};
use crate::fleet::pattern::Pattern;
use crate::profile::Origin;
use crate::record::live::Run;
use crate::report::analysis::lookup::Lookup;
use crate::report::analysis::view::View;
use crate::report::format::summary::{self, Leads, WIDTH};
use crate::report::text::{counted, printable, quoted};

/// Everything that `run` prints fits a terminal of this many lines.
const HEIGHT: usize = 24;
/// One rank says little of its job.
const HEIGHT_OF_RANK: usize = 16;

pub fn print(view: &View<'_>, Run { plan, outcome, ending, stack_bytes, .. }: &Run, has_flamegraph: bool) -> Leads {
    // The heading names the signal, if the recording lasted that long.
    if let Some(signal) = ending.signal.filter(|_| view.profile.end.as_ref().is_none_or(|end| end.signal.is_none())) {
        let name = nix::sys::signal::Signal::try_from(signal)
            .map_or_else(|_| format!("signal {signal}"), |signal| signal.to_string());
        say(format_args!("the program was ended by {name}"));
    }
    let lacks_kernel = plan.uses_rings()
        && !plan.is_wall()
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
    // An empty line comes before it, and another with the suggestions after it.
    let is_of_rank = view.profile.runs.iter().any(|run| run.rank().is_some());
    let height = if is_of_rank { HEIGHT_OF_RANK } else { HEIGHT }
        .saturating_sub(LINES_SAID.load(Relaxed) + 3 + usize::from(has_flamegraph));
    let mut text = b"\n".to_vec();
    let leads = summary::write(view, height, &mut text).unwrap_or_default();
    let _ = io::stderr().write_all(&text);
    leads
}

/// For the first rank of a job. `asked` is the name that the user gave.
pub fn suggest_sum(origin: &Origin, pattern: &Pattern, asked: &Path) {
    let fields = ["%p", "%h", "%r", "%t"];
    let files = match asked.to_string_lossy() {
        name if name == DEFAULT_PROFILE => String::new(),
        name if !fields.iter().any(|field| name.contains(field)) => format!(" {}", quoted(&name)),
        _ => fields.iter().fold(format!(" {}", pattern.0.display()), |name, field| name.replace(field, "*")),
    };
    let size = if origin.ranks > 0 { format!(" of {}", origin.ranks) } else { String::new() };
    let line = format!(
        "This is rank 0{size}, and each wrote {}. For the whole job: pmcprof report{files}",
        pattern.0.display()
    );
    let _ = writeln!(io::stderr(), "\n{}", printable(&line));
}

/// One line, with as many commands as fit.
pub fn suggest_next(view: &View<'_>, leads: &Leads, output: &Path, has_flamegraph: bool) {
    let profile = view.profile;
    if profile.tallies.is_empty() || !output.is_file() {
        return;
    }
    let name = output.to_string_lossy();
    let file = if output == Path::new(DEFAULT_PROFILE) { String::new() } else { format!(" {}", quoted(&name)) };
    let spelling = |function| quoted(&Lookup::new(profile, &view.names, true).spelling(function)).into_owned();
    let other_event = profile.sampled_events().skip(1).find(|(_, event)| !event.is_estimated && !event.is_in_set);
    let commands = [
        leads.has_waits.then(|| "report --format waits".into()),
        (view.options.by.is_none() && !profile.region_names().is_empty()).then(|| "report --by region".into()),
        other_event.map(|(_, other)| format!("report --event {}", quoted(&other.name))),
        leads
            .own
            .map(|function| format!("annotate {}", spelling(function)))
            .filter(|command| command.len() < WIDTH / 2),
        leads.libraries_dominate.then(|| "report --own".into()),
        Some("view".into()),
        (!has_flamegraph).then(|| "flamegraph".into()),
        Some("report --format graph".into()),
    ];
    let mut line = format!("Wrote {name}. Next:");
    for (index, command) in commands.into_iter().flatten().enumerate() {
        let longer = format!("{line}{} pmcprof {command}{file}", if index == 0 { "" } else { "  or " });
        if index == 0 || longer.chars().count() <= WIDTH {
            line = longer;
        }
    }
    let _ = writeln!(io::stderr(), "\n{}", printable(&line));
}
