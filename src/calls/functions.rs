//! Finds the functions that `--calls` names: before the program starts where that is possible.

use std::ffi::OsString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rustc_hash::FxHashSet;

use super::breakpoints::{CallFinder, Findings, MOST_BREAKPOINTS, Site};
use crate::address::{LinkAddress, RuntimeAddress};
use crate::event::nearest;
use crate::profile::search::{self, Query};
use crate::sampler::stream::{Mapping, Task};
use crate::symbolize::entries::{self, Breakpoints, Candidate, ONLY_INLINED};
use crate::symbolize::{Binary, Locator, SearchPath, startup_files};

/// A program that uses none of these runs only the code that it starts with.
const LOADING_FUNCTIONS: [&str; 13] = [
    "dlopen",
    "dlmopen",
    "execl",
    "execle",
    "execlp",
    "execv",
    "execve",
    "execvp",
    "execvpe",
    "popen",
    "posix_spawn",
    "posix_spawnp",
    "system",
];
const MOST_CHOICES: usize = 8;
/// Each is an event of the profile.
const MOST_FUNCTIONS: usize = 200;
const COUNTED_AS_IT_RETURNS: &str =
    "it is counted as it returns, since a loop jumps back to its start, so a call that never returns is missed";

#[derive(Debug, thiserror::Error)]
pub enum CountError {
    #[error("--calls can count at most {MOST_FUNCTIONS} functions; --all-calls counts them all")]
    TooMany,
    #[error(
        "breakpoints can count at most four functions in a run, since a CPU has four; count the others in another run"
    )]
    TooManyBreakpoints,
    #[error("--all-calls patches the program's code, which works only on x86_64 and arm64; leave it out")]
    NoPatching,
    #[error("cannot count the calls in {module}: {reason}")]
    Unpatchable { module: String, reason: String },
    #[error("{}. And {}", .0[0], .0[1])]
    Neither(Box<[Self; 2]>),
    #[error("cannot count the calls of '{function}': {reason}")]
    Uncountable { function: String, reason: String },
}

struct Counted {
    query: Query,
    is_late: bool,
    found: Option<(Arc<Binary>, Breakpoints)>,
    /// Why a later file's function of that name is of no use.
    problem: Option<String>,
}

struct State {
    locator: Locator,
    functions: Vec<Counted>,
    /// The files that have been looked in.
    searched: Vec<Arc<Binary>>,
}

/// Where calls enter a counted function, or one of its clones.
pub struct Entry {
    pub function: usize,
    pub address: LinkAddress,
    /// The address that stands for the function.
    pub first: LinkAddress,
}

/// `files` is empty if the program is unknown.
pub fn may_load_more(files: &[Arc<Binary>]) -> bool {
    let loads_code = |file: &Arc<Binary>| file.imports().iter().any(|name| LOADING_FUNCTIONS.contains(&name.as_str()));
    files.is_empty() || files.iter().filter(|file| !file.is_sanitizer_library()).any(loads_code)
}

pub struct CountedFunctions(Mutex<State>);

impl CountedFunctions {
    pub fn of_program(names: &[String], command: &[OsString], search: SearchPath) -> Result<Self, CountError> {
        let mut locator = Locator::new(search);
        let files = startup_files(command).iter().filter_map(|path| locator.open(path).ok()).collect();
        Self::new(names, files, locator)
    }

    pub fn of_processes(names: &[String], pids: &[u32], search: SearchPath) -> Result<Self, CountError> {
        let mut locator = Locator::new(search);
        let mappings = pids.iter().flat_map(|&pid| Mapping::all_of(Task { pid, tid: pid }));
        let mut files: Vec<_> = mappings.filter_map(|mapping| locator.locate(&mapping, Duration::ZERO).ok()).collect();
        let mut seen = FxHashSet::default();
        files.retain(|file| seen.insert(Arc::as_ptr(file)));
        files.sort_by_cached_key(|file| !file.file.is_executable());
        Self::new(names, files, locator)
    }

    /// `files` has the executable first, and is empty if that is unknown.
    fn new(names: &[String], files: Vec<Arc<Binary>>, locator: Locator) -> Result<Self, CountError> {
        let mut state = State { locator, functions: Vec::new(), searched: files };
        let may_load_more = may_load_more(&state.searched);
        if names.iter().collect::<FxHashSet<_>>().len() > MOST_FUNCTIONS {
            return Err(CountError::TooMany);
        }
        for query in names.iter().map(|name| Query::new(name)) {
            let refused = |reason| CountError::Uncountable { function: query.text.clone(), reason };
            let found = choose(&state.searched, &query).map_err(refused)?;
            let place = |(binary, breakpoints): &(Arc<Binary>, Breakpoints)| (Arc::as_ptr(binary), breakpoints.entry);
            let is_same = |other: &Counted| {
                other.query == query || found.is_some() && other.found.as_ref().map(place) == found.as_ref().map(place)
            };
            if found.is_none() && (!may_load_more || query.name().is_empty()) {
                return Err(refused(explain_absence(&state.searched, &query)));
            } else if !state.functions.iter().any(is_same) {
                state.functions.push(Counted { is_late: found.is_none(), query, found, problem: None });
            }
        }
        Ok(Self(Mutex::new(state)))
    }

    /// Whether breakpoints can count them all.
    pub fn check_breakpoints(&self) -> Result<(), CountError> {
        let state = self.state();
        if state.functions.len() > MOST_BREAKPOINTS {
            return Err(CountError::TooManyBreakpoints);
        }
        state.functions.iter().try_for_each(Counted::check_breakpoints)?;
        let needs = |counted: &Counted| counted.breakpoints().len().max(1);
        match state.functions.iter().max_by_key(|counted| needs(counted)) {
            Some(greediest) if state.functions.iter().map(needs).sum::<usize>() > MOST_BREAKPOINTS => {
                Err(CountError::Uncountable {
                    function: greediest.query.text.clone(),
                    reason: format!(
                        "its clones or exits take {} breakpoints, and a CPU has four for all functions; count fewer at once",
                        needs(greediest)
                    ),
                })
            }
            _ => Ok(()),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn names(&self) -> Vec<String> {
        self.state().functions.iter().map(|counted| counted.query.text.clone()).collect()
    }

    /// What the user should know of each function's count.
    pub fn caveats(&self, uses_breakpoints: bool) -> Vec<String> {
        let of = |counted: &Counted| -> Vec<_> {
            let caveats = counted.found.iter().flat_map(|(_, found)| {
                let returns = (uses_breakpoints && found.needs_returns).then_some(COUNTED_AS_IT_RETURNS);
                found.caveats.iter().map(String::as_str).chain(returns)
            });
            caveats.map(|caveat| format!("calls of {}: {caveat}", counted.query.text)).collect()
        };
        self.state().functions.iter().flat_map(of).collect()
    }

    /// Looks in `binary` too for the functions that haven't turned up yet.
    pub fn entries_in(&self, binary: &Arc<Binary>) -> Vec<Entry> {
        let mut state = self.state();
        state.look_in(binary, false);
        let entries = |(function, counted): (usize, &Counted)| {
            let (_, found) = counted.found.as_ref().filter(|(file, _)| file.is_same_build(binary))?;
            Some(
                found
                    .entries
                    .iter()
                    .map(|&address| Entry { function, address, first: found.entry })
                    .collect::<Vec<_>>(),
            )
        };
        state.functions.iter().enumerate().filter_map(entries).flatten().collect()
    }

    pub fn are_all_in(&self, files: &[Arc<Binary>]) -> bool {
        let is_there = |(own, _): &(Arc<Binary>, _)| files.iter().any(|file| file.is_same_build(own));
        self.state().functions.iter().all(|counted| !counted.is_late && counted.found.as_ref().is_some_and(is_there))
    }

    /// After the run: an error for each function that never turned up.
    pub fn failures(&self) -> Vec<CountError> {
        let state = self.state();
        let failure = |counted: &Counted| {
            let is_inlined = || {
                state
                    .searched
                    .iter()
                    .any(|file| file.file.has_section(".debug_info") && entries::is_inlined(file, &counted.query))
            };
            let reason = counted.problem.clone().or_else(|| is_inlined().then(|| ONLY_INLINED.into()));
            let reason = reason.unwrap_or_else(|| explain_absence(&state.searched, &counted.query));
            CountError::Uncountable { function: counted.query.text.clone(), reason }
        };
        state.functions.iter().filter(|counted| counted.found.is_none()).map(failure).collect()
    }
}

/// The executable's function wins over a library's, and then a global one over private ones, as in the loader.
fn choose(files: &[Arc<Binary>], query: &Query) -> Result<Option<(Arc<Binary>, Breakpoints)>, String> {
    let Some(program) = files.first() else { return Ok(None) };
    let mut found = entries::candidates(program, query);
    if found.is_empty() {
        // The C library's headers have inline wrappers for its own functions.
        if !query.has_place()
            && !program.imports().iter().any(|name| name.contains(&query.keyword()))
            && entries::is_inlined(program, query)
        {
            return Err(ONLY_INLINED.into());
        }
        let all = files[1..].iter().flat_map(|file| entries::candidates(file, query));
        found = search::best(all.map(|candidate| (candidate.fit, candidate)));
        if let Some(global) = found.iter().find(|candidate| candidate.is_global()).map(|candidate| candidate.binary) {
            found.retain(|candidate| candidate.is_global() && std::ptr::eq(candidate.binary, global));
        }
    }
    let file = files.iter().find(|file| found.first().is_some_and(|first| std::ptr::eq(first.binary, &***file)));
    file.map(|file| Ok((file.clone(), only(&found)?))).transpose()
}

fn only(candidates: &[Candidate<'_>]) -> Result<Breakpoints, String> {
    if let [only] = candidates {
        return only.breakpoints();
    }
    let choices = candidates.iter().take(MOST_CHOICES).map(|candidate| format!("'{}'", candidate.spelling(candidates)));
    Err(format!("it is ambiguous; write {}", choices.collect::<Vec<_>>().join(" or ")))
}

fn explain_absence(files: &[Arc<Binary>], query: &Query) -> String {
    let has_names = |file: &&Arc<Binary>| file.file.has_section(".symtab") || file.go_table().is_some();
    let names = files.iter().filter(has_names).flat_map(|file| file.function_names());
    let names = names.map(|name| search::without_parameters(&name).to_owned());
    let advice = match &*nearest(query.name(), names) {
        [] => "it may be inlined everywhere, or stripped; build with -g to tell".into(),
        similar => format!("did you mean {}?", similar.join(" or ")),
    };
    format!("no such function is in the program or its libraries; {advice}")
}

impl CallFinder for CountedFunctions {
    fn late_functions(&self) -> Vec<bool> {
        self.state().functions.iter().map(|counted| counted.is_late).collect()
    }

    fn find(&self, mappings: &[Mapping]) -> Findings {
        let mut state = self.state();
        let mut findings = Findings::default();
        let (mut has_program, mut files) = (false, Vec::new());
        for mapping in mappings.iter().filter(|mapping| mapping.path.is_absolute()) {
            let Ok(binary) = state.locator.locate(mapping, Duration::ZERO) else { continue };
            let is_program = !has_program && binary.file.is_executable();
            has_program |= is_program;
            files.push(binary.clone());
            findings.has_sanitizer |= binary.is_sanitizer_library() || is_program && binary.links_sanitizer();
            state.look_in(&binary, true);
            let loaded = |address: LinkAddress| {
                let distance = binary.file.file_offset(address)?.0.checked_sub(mapping.offset.0)?;
                Some(RuntimeAddress(mapping.range.start.0.checked_add(distance)?))
                    .filter(|at| mapping.range.contains(at))
            };
            for (function, counted) in state.functions.iter().enumerate() {
                let Some((_, breakpoints)) = counted.found.as_ref().filter(|(file, _)| file.is_same_build(&binary))
                else {
                    continue;
                };
                let site = |&address: &LinkAddress| {
                    Some(Site { function, entry: loaded(breakpoints.entry)?, address: loaded(address)? })
                };
                findings.sites.extend(counted.breakpoints().iter().filter_map(site));
            }
        }
        findings.is_loader_alone = matches!(&*files, [only] if only.file.is_loader());
        findings
    }
}

impl State {
    fn look_in(&mut self, binary: &Arc<Binary>, needs_breakpoints: bool) {
        let mut absent = self.functions.iter_mut().filter(|counted| counted.found.is_none()).peekable();
        if absent.peek().is_some() && !self.searched.iter().any(|other| other.is_same_build(binary)) {
            self.searched.push(binary.clone());
            absent.for_each(|counted| counted.look_in(binary, needs_breakpoints));
        }
    }
}

impl Counted {
    fn look_in(&mut self, binary: &Arc<Binary>, needs_breakpoints: bool) {
        let candidates = entries::candidates(binary, &self.query);
        match (!candidates.is_empty()).then(|| only(&candidates)) {
            Some(Ok(Breakpoints { addresses: Err(problem), .. })) if needs_breakpoints => {
                self.problem = Some(problem.into())
            }
            Some(Ok(breakpoints)) => self.found = Some((binary.clone(), breakpoints)),
            Some(Err(problem)) => self.problem = Some(problem),
            None => {}
        }
    }

    fn breakpoints(&self) -> &[LinkAddress] {
        self.found.as_ref().and_then(|(_, found)| found.addresses.as_deref().ok()).unwrap_or_default()
    }

    fn check_breakpoints(&self) -> Result<(), CountError> {
        match self.found {
            Some((_, Breakpoints { addresses: Err(reason), .. })) => {
                Err(CountError::Uncountable { function: self.query.text.clone(), reason: reason.into() })
            }
            _ => Ok(()),
        }
    }
}
