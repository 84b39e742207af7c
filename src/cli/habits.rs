//! What users of perf and gprof type from habit. It works where it can, and is otherwise answered with pmcprof's spelling.

use std::ffi::OsString;
use std::fs::File;
use std::path::Path;

use clap::error::{ContextKind, ErrorKind};

use crate::profile;
use crate::report::analysis::view::Sort;
use crate::report::text::quoted;

/// perf's other commands.
const COMMANDS: [(&str, &str); 7] = [
    ("script", "`pmcprof report --format folded` prints the stacks, and `pmcprof flamegraph` draws them"),
    ("archive buildid-list buildid-cache inject", "a profile needs nothing else, since its names are inside it"),
    ("sched lock trace offcpu", "`pmcprof run --wall PROG` shows what a program waits for"),
    ("mem c2c kmem", "`pmcprof run -e cache PROG` and `-e page-faults` show what memory costs"),
    ("probe", "`pmcprof run --calls FUNC PROG` counts a function's calls"),
    ("evlist", "`pmcprof report` names a profile's events in its header"),
    ("timechart", "`pmcprof report --format timeline` shows a run's phases"),
];

/// A command of ours, flags that perf or gprof has for it, and what does their job.
const FLAGS: [(&str, &str, &str); 22] = [
    ("run record stat", "-D", "write --delay with a unit, as in `pmcprof run --delay 500ms`"),
    ("run record stat top", "-G", "write --cgroup PATH"),
    ("run record top", "-u --uid", "name the processes with -p, or use -a"),
    (
        "run record top",
        "-m --mmap-pages -z --compression-level -s -T -k -N -B",
        "leave it out, since pmcprof sees to that itself",
    ),
    ("run record", "--off-cpu", "write --wall"),
    ("run record stat", "--all-user --all-kernel", "put :u or :k after the event, as in -e cpu-clock:u"),
    ("run record", "-b -j -d", "pmcprof records no branches or data addresses; try -e branches or -e cache"),
    ("stat", "-A --no-aggr --per-core", "write --by cpu"),
    ("stat", "--per-thread", "write --by thread"),
    ("stat", "--topdown", "write -e topdown"),
    ("stat", "-M --metrics", "-e takes the sets ipc, cache, branches, tlb and topdown"),
    ("stat", "--timeout", "write --duration with a unit, as in --duration 500ms"),
    ("report", "-g --call-graph -G --inverted", "write --format tree for callees, or --format inverted for callers"),
    ("report", "-s", "write --sort for the order, or --by to split the profile; gprof's sum is `pmcprof report A B`"),
    ("report", "-d --dsos", "write --by module, or --own for your own code"),
    ("report", "-S --symbols --symbol-filter -f", "write --focus REGEX, or --root FUNC"),
    ("report", "-c --comms", "write --comm NAME"),
    ("report", "-C", "write --cpu CPUS"),
    ("report", "--percent-limit", "write -n ROWS"),
    ("report", "-l", "write --format lines"),
    ("report", "-A", "write `pmcprof annotate FUNC`"),
    ("annotate", "-s --symbol", "name the function first, as in `pmcprof annotate FUNC`"),
];

/// Stacks are always recorded, so these change nothing.
#[derive(clap::Args)]
pub struct PerfRecord {
    #[arg(short = 'g', hide = true)]
    stacks: bool,
    #[arg(long, hide = true)]
    call_graph: Option<String>,
}

#[derive(Clone, clap::Args)]
pub struct PerfReport {
    #[arg(long, hide = true)]
    stdio: bool,
    #[arg(long, hide = true, overrides_with = "no_children")]
    children: bool,
    #[arg(long, hide = true)]
    no_children: bool,
}

impl PerfReport {
    pub fn sort(&self) -> Option<Sort> {
        self.children.then_some(Sort::Total)
    }
}

#[derive(clap::Args)]
pub struct GprofReport {
    /// Reports are always brief.
    #[arg(short, long, hide = true)]
    brief: bool,
    #[arg(short = 'p', long, hide = true, conflicts_with = "format")]
    flat_profile: bool,
    #[arg(short = 'q', long, hide = true, conflicts_with = "format")]
    graph: bool,
}

impl GprofReport {
    pub fn formats(&self) -> impl Iterator<Item = &'static str> {
        [self.flat_profile.then_some("flat"), self.graph.then_some("graph")].into_iter().flatten()
    }
}

/// The value of `--sort`, where perf has other keys.
pub fn sort(text: &str) -> Result<Sort, String> {
    let by = |what| Err(format!("for that, write --by {what}"));
    match text.trim().to_lowercase().split(',').next().unwrap_or_default() {
        "self" | "overhead" | "sym" | "symbol" => Ok(Sort::Own),
        "total" | "children" | "inclusive" => Ok(Sort::Total),
        "calls" => Ok(Sort::Calls),
        "dso" => by("module"),
        "comm" | "pid" => by("process"),
        "tid" => by("thread"),
        "cpu" => by("cpu"),
        "srcline" => Err("for that, write --format lines".into()),
        _ => Err("write self, total or calls".into()),
    }
}

fn is_in(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

/// For a flag that another tool has.
pub fn advice(error: &clap::Error, command: &str) -> Option<String> {
    let typed = error.get(ContextKind::InvalidArg).filter(|_| error.kind() == ErrorKind::UnknownArgument)?.to_string();
    let (.., advice) = FLAGS.iter().find(|(commands, flags, _)| is_in(commands, command) && is_in(flags, &typed))?;
    Some(format!("{command} has no {typed}; {advice}"))
}

/// Puts `run` before a program and `report` before a profile, where the command was left out. `words` has the program's name.
pub fn add_command(words: &mut Vec<OsString>, cli: &clap::Command) -> Result<(), String> {
    let Some(first) = words.get(1).map(|word| word.to_string_lossy().into_owned()) else { return Ok(()) };
    let is_command = |name: &str| cli.find_subcommand(name).is_some() || name == "help";
    if is_command(&first) || is_in("-h --help -V --version", &first) {
        return Ok(());
    } else if is_command(&first.to_lowercase()) {
        words[1] = first.to_lowercase().into();
        return Ok(());
    } else if let Some((_, advice)) = COMMANDS.iter().find(|(names, _)| is_in(names, &first)) {
        return Err(format!("there is no command {first}; {advice}"));
    }
    let is_profile = |word: &OsString| Path::new(word).is_file() && File::open(word).is_ok_and(profile::is_profile);
    let operands: Vec<_> = words[1..].iter().filter(|word| !word.as_encoded_bytes().starts_with(b"-")).collect();
    let is_gprofs = |word: &&OsString| {
        let letters = word.as_encoded_bytes().strip_prefix(b"-").unwrap_or_default();
        !letters.is_empty() && letters.iter().all(|letter| b"bpq".contains(letter))
    };
    let names_gmon =
        operands.get(1).is_some_and(|word| Path::new(word).file_name().is_some_and(|name| name == "gmon.out"));
    let has_gprofs_flags = is_gprofs(&&words[1]);
    let names_program = operands.first().is_some_and(|word| is_program(word));
    // `-p 123` and `-q ./prog` are also flags of `run`.
    let is_runs = match words.get(2).filter(|next| !is_gprofs(next) && !is_profile(next)) {
        Some(_) if first == "-q" => true,
        Some(next) if first == "-p" => !next.as_encoded_bytes().starts_with(b"-") && !Path::new(next).is_file(),
        _ => false,
    };
    let is_report = has_gprofs_flags && !is_runs;
    let command = if is_profile(&words[1]) || is_report && !names_program && !names_gmon {
        "report"
    } else if names_gmon || is_report {
        let program = operands.first().filter(|_| names_program).map_or("PROG".into(), |word| word.to_string_lossy());
        return Err(format!(
            "no -pg and no gmon.out are needed: record with `pmcprof run {}`, and then `pmcprof report` takes -b, -p and -q",
            quoted(&program)
        ));
    } else if first.starts_with('-') && !operands.first().is_some_and(|word| word.to_str().is_some_and(is_command))
        || first.contains('/')
        || names_program
    {
        "run"
    } else if Path::new(&first).is_file() {
        return Err(format!("there is no command {first}; to profile that file, write `pmcprof run ./{first}`"));
    } else {
        // clap suggests the command that was meant.
        return Ok(());
    };
    words.insert(1, command.into());
    Ok(())
}

fn is_program(word: &OsString) -> bool {
    let may_run = |path: &Path| path.is_file() && nix::unistd::access(path, nix::unistd::AccessFlags::X_OK).is_ok();
    match word.as_encoded_bytes().contains(&b'/') {
        true => may_run(Path::new(word)),
        false => std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|folder| may_run(&folder.join(word))),
    }
}
