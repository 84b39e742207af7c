//! Which modules are patched, and for which of their functions. It serves all the runs of a recording.

use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::code::{Code, Kind};
use super::module::{Callee, Prepared};
use super::plan::{Goal, TailCalls};
use super::refusal;
use crate::address::LinkAddress;
use crate::calls::functions::{CountError, CountedFunctions, may_load_more};
use crate::event::nearest;
use crate::sampler::stream::Mapping;
use crate::symbolize::{Binary, Locator, SearchPath, startup_files};

const MOST_EXAMPLES: usize = 3;

pub enum Wanted {
    /// Each process's executable.
    Programs,
    Modules(Vec<String>),
    Functions(Arc<CountedFunctions>),
}

/// `None` if nothing in it is wanted.
type Outcome = Result<Option<Arc<Prepared>>, &'static str>;

pub struct Selection {
    pub wanted: Wanted,
    state: Mutex<State>,
}

struct State {
    locator: Locator,
    /// Each file that has turned up.
    outcomes: Vec<(Arc<Binary>, Outcome)>,
}

pub fn file_name(binary: &Binary) -> String {
    binary.path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// `foo`, `libfoo` and `libfoo.so` all name `libfoo.so.1` and `libfoo-1.2.so`, but not `libfoo-extra.so`.
fn fits(typed: &str, name: &str) -> bool {
    let (typed, name) = (typed.to_lowercase(), name.to_lowercase());
    let is_version = |rest: &str| rest.strip_prefix('-').is_some_and(|rest| rest.starts_with(|c: char| c.is_numeric()));
    let mut rests = [Some(&*name), name.strip_prefix("lib")].into_iter().filter_map(|name| name?.strip_prefix(&typed));
    rests.any(|rest| rest.is_empty() || rest.starts_with('.') || is_version(rest))
}

fn is_named(typed: &str, binary: &Binary) -> bool {
    if typed.contains('/') {
        return Path::new(typed).canonicalize().is_ok_and(|path| path == binary.path);
    }
    fits(typed, &file_name(binary))
        || binary.file.library_name().is_some_and(|name| fits(typed, &String::from_utf8_lossy(&name)))
}

impl Selection {
    /// Prepares the files that the command starts with, so that what can't be done is refused before it runs.
    pub fn new(wanted: Wanted, command: &[OsString], search: SearchPath) -> Result<Self, CountError> {
        let mut locator = Locator::new(search);
        let files: Vec<_> = startup_files(command).iter().filter_map(|path| locator.open(path).ok()).collect();
        let selection = Self { wanted, state: Mutex::new(State { locator, outcomes: Vec::new() }) };
        let refused =
            |file: &Binary, reason: &str| CountError::Unpatchable { module: file_name(file), reason: reason.into() };
        if super::arch::MACHINE.is_none() {
            return Err(CountError::NoPatching);
        }
        if let Some(program) = files.first().filter(|program| refusal::has_sanitizer(program)) {
            refusal::check(program).map_err(|reason| refused(program, reason))?;
        }
        for file in &files {
            let prepared = selection.prepare(file).map_err(|reason| refused(file, reason))?;
            if let (Wanted::Functions(_), Some(prepared)) = (&selection.wanted, prepared)
                && !prepared.uncounted.is_empty()
            {
                return Err(refused(file, &format!("{} can't be changed safely", examples(&prepared))));
            }
        }
        match selection.absent_modules().into_iter().next().filter(|_| !may_load_more(&files)) {
            Some(absent) => Err(absent),
            None => Ok(selection),
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn locate(&self, mapping: &Mapping) -> Option<Arc<Binary>> {
        self.state().locator.locate(mapping, Duration::ZERO).ok()
    }

    pub fn prepare(&self, binary: &Arc<Binary>) -> Outcome {
        let outcomes = &mut self.state().outcomes;
        let is_same = |other: &Binary| other.path == binary.path && other.is_same_build(binary);
        if let Some((_, outcome)) = outcomes.iter().find(|(other, _)| is_same(other)) {
            return outcome.clone();
        }
        let outcome = match &self.wanted {
            Wanted::Programs if binary.file.is_executable() => all_functions(binary, TailCalls::WithinModule),
            Wanted::Modules(names) if names.iter().any(|name| is_named(name, binary)) => {
                all_functions(binary, TailCalls::All)
            }
            Wanted::Functions(functions) => named_functions(binary, functions),
            _ => Ok(None),
        };
        outcomes.push((binary.clone(), outcome.clone()));
        outcome
    }

    /// Whether a process that has these files has all that is wanted.
    pub fn is_complete(&self, files: &[Arc<Binary>]) -> bool {
        match &self.wanted {
            Wanted::Programs => files.iter().any(|file| file.file.is_executable()),
            Wanted::Modules(names) => names.iter().all(|name| files.iter().any(|file| is_named(name, file))),
            Wanted::Functions(functions) => functions.are_all_in(files),
        }
    }

    /// An error for each name that no file has had so far.
    pub fn absent_modules(&self) -> Vec<CountError> {
        let (Wanted::Modules(names), state) = (&self.wanted, self.state()) else { return Vec::new() };
        let files = || state.outcomes.iter().map(|(file, _)| file);
        let error = |name: &String| {
            let stem = |file: &Arc<Binary>| file_name(file).split('.').next().unwrap_or_default().to_owned();
            let advice = match &*nearest(name, files().map(stem)) {
                [] => "`pmcprof report --by module` lists those of a profile".into(),
                similar => format!("did you mean {}?", similar.join(" or ")),
            };
            CountError::Unpatchable {
                module: name.clone(),
                reason: format!("the program loads no such module; {advice}"),
            }
        };
        names.iter().filter(|name| !files().any(|file| is_named(name, file))).map(error).collect()
    }

    /// An error for each module that was asked for by name, turned up only in the run, and can't be patched.
    pub fn refusals(&self) -> Vec<CountError> {
        let error = |(file, outcome): &(Arc<Binary>, Outcome)| {
            let reason = *outcome.as_ref().err().filter(|_| !matches!(self.wanted, Wanted::Programs))?;
            Some(CountError::Unpatchable { module: file_name(file), reason: reason.into() })
        };
        self.state().outcomes.iter().filter_map(error).collect()
    }

    /// What the user should know of the counts.
    pub fn caveats(&self) -> Vec<String> {
        let caveat = |(file, outcome): &(Arc<Binary>, Outcome)| match outcome {
            Err(reason) => Some(format!("the calls of {} weren't counted: {reason}", file_name(file))),
            Ok(Some(prepared)) if !prepared.uncounted.is_empty() => Some(format!(
                "{} of the {} functions of {} can't be patched safely, and have no count: {}",
                prepared.uncounted.len(),
                prepared.uncounted.len() + prepared.counted.len(),
                file_name(file),
                examples(prepared)
            )),
            Ok(_) => None,
        };
        self.state().outcomes.iter().filter_map(caveat).collect()
    }
}

fn examples(Prepared { code, uncounted, .. }: &Prepared) -> String {
    let name = |&extent: &usize| {
        let start = code.extents[extent].addresses.start;
        code.binary.describe(LinkAddress(start)).unwrap_or_else(|| format!("{start:#x}"))
    };
    let more = (uncounted.len() > MOST_EXAMPLES).then(|| "…".to_owned());
    uncounted.iter().take(MOST_EXAMPLES).map(name).chain(more).collect::<Vec<_>>().join(", ")
}

fn all_functions(binary: &Arc<Binary>, tail_calls: TailCalls) -> Outcome {
    refusal::check(binary)?;
    let code = Code::of(binary)?;
    let functions: Vec<_> = (0..code.extents.len()).filter(|&at| code.extents[at].kind == Kind::Function).collect();
    if functions.is_empty() {
        return Err("neither symbols nor unwind data show where its functions are; build it without stripping");
    }
    let callee = |code: &Code, extent: usize| Callee { event: 0, address: code.extents[extent].addresses.start };
    Ok(Some(Prepared::new(code, &Goal { functions, tail_calls }, callee)?.into()))
}

fn named_functions(binary: &Arc<Binary>, functions: &CountedFunctions) -> Outcome {
    let entries = functions.entries_in(binary);
    if entries.is_empty() {
        return Ok(None);
    }
    refusal::check(binary)?;
    let code = Code::of(binary)?;
    let extents: Option<Vec<_>> = entries.iter().map(|entry| code.function_at(entry.address.0)).collect();
    let goal = Goal { functions: extents.ok_or("a named function is no plain one")?, tail_calls: TailCalls::None };
    let callee = |_: &Code, extent| {
        let entry = &entries[goal.functions.iter().position(|&other| other == extent).unwrap_or(0)];
        Callee { event: entry.function, address: entry.first.0 }
    };
    Ok(Some(Prepared::new(code, &goal, callee)?.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_module_is_named_with_or_without_its_prefix_and_version() {
        for typed in ["foo", "libfoo", "LibFoo.so", "libfoo.so.1"] {
            assert!(fits(typed, "libfoo.so.1"), "{typed}");
        }
        assert!(fits("libfoo", "libfoo-1.2.so") && fits("foo", "foo.cpython-311-x86_64-linux-gnu.so"));
        assert!(!fits("libfoo", "libfoo-extra.so") && !fits("libc", "libcrypto.so.3"));
    }
}
