//! The flags of `pmcprof run` that count calls.

use anyhow::{Result, bail};

use super::say;
use crate::calls::{CallFinder, CountedFunctions, Counting};
use crate::record::live::{Choice, Request};
use crate::sampler::target::Scope;
use crate::symbolize::SearchPath;

#[derive(clap::Args)]
pub struct CountingArgs {
    /// Count the calls of this function exactly, as FUNC, FILE.c:FUNC or LIBRARY:FUNC; may be repeated
    #[arg(long, value_name = "FUNC")]
    calls: Vec<String>,
    /// Count the calls of every function of the program, or of these modules, with their callers
    #[arg(long, value_name = "MODULE,...", num_args = 0..=1, require_equals = true, value_delimiter = ',', conflicts_with = "calls")]
    all_calls: Option<Vec<String>>,
}

impl CountingArgs {
    pub fn resolve(&self, request: &Request, search: SearchPath, needs_cpus: bool) -> Result<Option<Counting>> {
        let Request { command, watch, choice, .. } = request;
        if let Some(modules) = &self.all_calls {
            if !watch.scope.is_launched() {
                bail!("--all-calls changes a program's code before it starts; name a program, or use --calls with -p");
            }
            let modules = modules.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty());
            return Ok(Some(Counting::of_all(modules.collect(), command, search)?));
        } else if self.calls.is_empty() {
            return Ok(None);
        }
        let (functions, command) = match &watch.scope {
            Scope::Launched => (CountedFunctions::of_program(&self.names(), command, search.clone())?, &command[..]),
            Scope::Tasks { processes, threads, .. } if threads.is_empty() && watch.cpus.is_none() => {
                (CountedFunctions::of_processes(&self.names(), processes, search.clone())?, &[][..])
            }
            _ => bail!("--calls follows whole processes, not threads, CPUs or cgroups; name a program, or use -p"),
        };
        for (name, _) in functions.names().iter().zip(functions.late_functions()).filter(|(_, is_late)| *is_late) {
            say(format_args!(
                "no function '{name}' is in the program as it starts; watching for it in what is loaded later, which slows system calls"
            ));
        }
        // Added code has instructions, branches and page faults of its own.
        let counts_events =
            matches!(choice, Choice::Events(groups, _) if groups.iter().flatten().any(|event| !event.is_clock()));
        Ok(Some(Counting::of_functions(functions, command, search, needs_cpus || counts_events)?))
    }

    fn names(&self) -> Vec<String> {
        // No name has a comma outside its brackets.
        let is_list = |text: &&String| !text.contains(['(', '<']) && !text.contains("operator");
        let (lists, single): (Vec<_>, Vec<_>) = self.calls.iter().partition(is_list);
        lists.iter().flat_map(|list| list.split(',')).map(String::from).chain(single.into_iter().cloned()).collect()
    }
}
