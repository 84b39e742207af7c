//! Counts calls exactly: by patching the code of a program that pmcprof starts, or else by breakpoints.

mod breakpoints;
mod functions;
mod patch;
mod rings;

use std::ffi::OsString;
use std::sync::Arc;

pub use self::breakpoints::CallFinder;
use self::breakpoints::Calls;
use self::functions::CountError;
pub use self::functions::CountedFunctions;
use self::patch::{Patcher, Selection, Wanted};
use crate::profile::{EventInfo, EventKind};
use crate::sampler::{CallCounter, SetupError};
use crate::symbolize::SearchPath;

/// What a recording counts, and how.
pub enum Counting {
    Breakpoints(Arc<CountedFunctions>),
    Patches(Arc<Selection>),
}

impl Counting {
    /// Every function of the named modules, or of each program if there are none.
    pub fn of_all(modules: Vec<String>, command: &[OsString], search: SearchPath) -> Result<Self, CountError> {
        let wanted = if modules.is_empty() { Wanted::Programs } else { Wanted::Modules(modules) };
        Ok(Self::Patches(Selection::new(wanted, command, search)?.into()))
    }

    /// `command` is empty for a running process, whose code can't be patched safely. `prefers_breakpoints` is for
    /// a recording that added code would change, or that needs the CPU of each call.
    pub fn of_functions(
        functions: CountedFunctions,
        command: &[OsString],
        search: SearchPath,
        prefers_breakpoints: bool,
    ) -> Result<Self, CountError> {
        let functions = Arc::new(functions);
        let fits_breakpoints = functions.check_breakpoints();
        // Nobody knows yet whether a function that comes later can be patched.
        let prefers_breakpoints = prefers_breakpoints || functions.late_functions().contains(&true);
        if command.is_empty() || prefers_breakpoints && fits_breakpoints.is_ok() && rings::has_breakpoints() {
            return fits_breakpoints.map(|()| Self::Breakpoints(functions));
        }
        match (Selection::new(Wanted::Functions(functions.clone()), command, search), fits_breakpoints) {
            (Ok(selection), _) => Ok(Self::Patches(selection.into())),
            (Err(_), Ok(())) => Ok(Self::Breakpoints(functions)),
            (Err(patches), Err(breakpoints)) => Err(CountError::Neither(Box::new([patches, breakpoints]))),
        }
    }

    fn functions(&self) -> Option<&CountedFunctions> {
        match self {
            Self::Breakpoints(functions) => Some(functions),
            Self::Patches(selection) => match &selection.wanted {
                Wanted::Functions(functions) => Some(functions),
                Wanted::Programs | Wanted::Modules(_) => None,
            },
        }
    }

    pub fn events(&self) -> Vec<EventInfo> {
        let is_patched = matches!(self, Self::Patches(_));
        let event = |name| EventInfo { name, period: 1, kind: EventKind::Calls, is_patched, ..EventInfo::default() };
        match self.functions() {
            Some(functions) => functions.names().iter().map(|name| event(format!("calls of {name}"))).collect(),
            None => vec![EventInfo { is_of_all_functions: true, ..event("calls".into()) }],
        }
    }

    /// For one run. `first_event` is the number in the recording of the first of [`Counting::events`].
    pub fn open(&self, first_event: usize, is_counting: bool) -> Result<Box<dyn CallCounter>, SetupError> {
        let events = first_event..first_event + self.events().len();
        Ok(match self {
            Self::Breakpoints(functions) => Box::new(Calls::open(functions.clone(), first_event, is_counting)?),
            Self::Patches(selection) => Box::new(Patcher::new(selection.clone(), events, is_counting)),
        })
    }

    /// After the run: what the user should know of the counts.
    pub fn caveats(&self) -> Vec<String> {
        let of_functions = self.functions().map(|functions| functions.caveats(matches!(self, Self::Breakpoints(_))));
        let of_modules = if let Self::Patches(selection) = self { selection.caveats() } else { Vec::new() };
        of_functions.into_iter().flatten().chain(of_modules).collect()
    }

    /// After the run: an error for each thing that was asked for by name, and never counted.
    pub fn failures(&self) -> Vec<CountError> {
        let mut failures = self.functions().map_or(Vec::new(), CountedFunctions::failures);
        if let Self::Patches(selection) = self {
            failures.extend(selection.absent_modules().into_iter().chain(selection.refusals()));
        }
        failures
    }
}
