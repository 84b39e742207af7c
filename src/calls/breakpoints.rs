//! Counts calls with execute breakpoints, which are set while the tracer holds a process still.
//!
//! A function's address is known only once its file is mapped. So a process is stopped at each
//! system call until its loader is done, or for good if a function may still come with dlopen.

use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::rings::CallRings;
use crate::address::RuntimeAddress;
use crate::counter::{Descriptor, Place, Subject};
use crate::host;
use crate::sampler::stream::{Body, Caller, CountedCalls, Mapping, Record, Task, Totals, Way, now};
use crate::sampler::{CallCounter, CallStop, SetupError};

/// x86 has no more, and other CPUs are held to the same.
pub const MOST_BREAKPOINTS: usize = 4;

/// Knows where the counted functions are.
pub trait CallFinder: Send + Sync {
    /// For each function, whether it wasn't in the program or in the libraries that it starts with.
    fn late_functions(&self) -> Vec<bool>;
    /// `mappings` is all of one process's code.
    fn find(&self, mappings: &[Mapping]) -> Findings;
}

#[derive(Default)]
pub struct Findings {
    pub sites: Vec<Site>,
    pub has_sanitizer: bool,
    /// The process was started through its loader, which has yet to map the program.
    pub is_loader_alone: bool,
}

/// Where one breakpoint goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Site {
    pub function: usize,
    pub entry: RuntimeAddress,
    pub address: RuntimeAddress,
}

/// A breakpoint, in the threads that a process had when it was set and in all their descendants.
struct Breakpoint {
    site: Site,
    counters: Vec<Descriptor>,
}

#[derive(Clone, Default)]
struct Process {
    breakpoints: Vec<Arc<Breakpoint>>,
    /// The loader's code, while it is still at work.
    loader: Option<Range<RuntimeAddress>>,
    is_watched: bool,
    has_sanitizer: bool,
    /// It was started through its loader, and some counted function is not mapped yet.
    awaits_files: bool,
}

pub struct Calls {
    finder: Arc<dyn CallFinder>,
    late_functions: Vec<bool>,
    rings: CallRings,
    processes: FxHashMap<u32, Process>,
    /// Each is closed once no process has it.
    breakpoints: Vec<Arc<Breakpoint>>,
    /// For each function, what closed breakpoints have counted.
    counts: Vec<u64>,
    is_counting: bool,
    problems: Vec<String>,
}

impl Calls {
    /// `first_event` is the number in the recording of the first function's event.
    pub fn open(finder: Arc<dyn CallFinder>, first_event: usize, is_counting: bool) -> Result<Self, SetupError> {
        let (late_functions, rings) = (finder.late_functions(), CallRings::open(first_event)?);
        let (processes, breakpoints, problems) = Default::default();
        let counts = vec![0; late_functions.len()];
        Ok(Self { finder, late_functions, rings, processes, breakpoints, counts, is_counting, problems })
    }

    /// What is there from the start is never unloaded.
    fn stop_watching_if_settled(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid).filter(|process| process.loader.is_none()) else { return };
        let is_set = |function| process.breakpoints.iter().any(|breakpoint| breakpoint.site.function == function);
        let lacks = |wanted| {
            self.late_functions.iter().enumerate().any(|(function, &is_late)| is_late == wanted && !is_set(function))
        };
        process.awaits_files &= lacks(false);
        process.is_watched = process.awaits_files || lacks(true);
    }

    /// Makes a process's breakpoints fit its code.
    fn review(&mut self, task: Task, mappings: &[Mapping]) {
        let Findings { sites, has_sanitizer, is_loader_alone } = self.finder.find(mappings);
        let Some(mut process) = self.processes.remove(&task.pid) else { return };
        process.has_sanitizer = has_sanitizer;
        process.awaits_files |= is_loader_alone;
        let stale = process.breakpoints.extract_if(.., |breakpoint| !sites.contains(&breakpoint.site));
        if stale.filter(|breakpoint| Arc::strong_count(breakpoint) > 2).count() > 0 {
            self.problem("a counted function was unloaded in a process that shares its breakpoint with another".into());
        }
        self.close_unused();
        for site in sites {
            if process.breakpoints.iter().all(|breakpoint| breakpoint.site != site) {
                match self.set(task, site) {
                    Ok(breakpoint) => process.breakpoints.push(breakpoint),
                    Err(error) if error.raw_os_error() == Some(libc::ENOSPC) => {
                        self.problem(
                            "a breakpoint couldn't be set, because all are in use; count fewer functions".into(),
                        );
                    }
                    Err(error) => self.problem(format!("a breakpoint couldn't be set: {error}")),
                }
            }
        }
        self.processes.insert(task.pid, process);
    }

    fn set(&mut self, task: Task, site: Site) -> io::Result<Arc<Breakpoint>> {
        let mut counters = Vec::new();
        for tid in host::threads(task.pid) {
            match self.rings.attach(site, &Place { subject: Subject::Task(tid), cpu: None }, self.is_counting) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                opened => counters.extend(opened?),
            }
        }
        // This names the function in the profile, even if nothing calls it.
        let body = Body::Calls(CountedCalls {
            event: self.rings.event_of(site),
            task,
            cpu: 0,
            callee: site.entry,
            caller: Caller::Unknown,
            count: 0,
            program: None,
        });
        self.rings.records.push(Record { time: now(), body });
        let breakpoint = Arc::new(Breakpoint { site, counters });
        self.breakpoints.push(breakpoint.clone());
        Ok(breakpoint)
    }

    fn close_unused(&mut self) {
        for breakpoint in self.breakpoints.extract_if(.., |breakpoint| Arc::strong_count(breakpoint) == 1) {
            self.counts[breakpoint.site.function] += breakpoint.count();
            self.rings.forget(&breakpoint.counters);
        }
    }

    fn problem(&mut self, problem: String) {
        let problem = format!("the counts of calls may be wrong: {problem}");
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

impl CallCounter for Calls {
    fn start_process(&mut self, task: Task, is_loading: bool) {
        if !self.rings.ends_at_exec && self.processes.get(&task.pid).is_some_and(Process::shares_breakpoints) {
            self.problem("a process kept its parent's breakpoints across exec, as happens before Linux 5.13".into());
        }
        self.end_process(task.pid);
        let mappings = Mapping::all_of(task);
        let is_loader = |mapping: &&Mapping| {
            let name = mapping.path.file_name().unwrap_or_default().to_string_lossy();
            is_loading && name.starts_with("ld") && name.contains(".so")
        };
        let loader = mappings.iter().find(is_loader).map(|mapping| mapping.range.clone());
        self.processes.insert(task.pid, Process { loader, is_watched: true, ..Process::default() });
        self.review(task, &mappings);
        self.stop_watching_if_settled(task.pid);
    }

    fn fork(&mut self, child: u32, parent: u32) {
        if let Some(process) = self.processes.get(&parent).cloned() {
            self.processes.entry(child).or_insert(process);
        }
    }

    fn end_process(&mut self, pid: u32) {
        self.processes.remove(&pid);
        self.close_unused();
    }

    fn breaks_at(&self, address: RuntimeAddress) -> bool {
        self.breakpoints.iter().any(|breakpoint| breakpoint.site.address == address)
    }

    fn knows(&self, pid: u32) -> bool {
        self.processes.contains_key(&pid)
    }

    fn watches(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.is_watched)
    }

    fn must_release(&self, pid: u32) -> bool {
        self.processes.get(&pid).is_some_and(|process| process.has_sanitizer && process.loader.is_none())
    }

    fn system_call(&mut self, CallStop { task, pc, has_mapped_code, .. }: CallStop) {
        if has_mapped_code {
            self.review(task, &Mapping::all_of(task));
            if self.processes.get(&task.pid).is_some_and(|process| process.awaits_files) {
                self.stop_watching_if_settled(task.pid);
            }
        }
        let process = self.processes.get_mut(&task.pid);
        if process.is_some_and(|process| process.loader.take_if(|loader| !loader.contains(&pc)).is_some()) {
            self.stop_watching_if_settled(task.pid);
        }
    }

    fn set_counting(&mut self, is_counting: bool) {
        self.is_counting = is_counting;
        let counters = self.breakpoints.iter().flat_map(|breakpoint| &breakpoint.counters);
        counters.for_each(|counter| drop(counter.set_enabled(is_counting)));
    }

    fn descriptors(&self) -> Vec<BorrowedFd<'_>> {
        self.rings.descriptors().collect()
    }

    fn take_records(&mut self) -> Vec<Record> {
        self.rings.drain();
        std::mem::take(&mut self.rings.records)
    }

    fn totals(&self) -> Vec<Totals> {
        let mut counts = self.counts.clone();
        self.breakpoints.iter().for_each(|breakpoint| counts[breakpoint.site.function] += breakpoint.count());
        counts.into_iter().map(|count| Totals { count, via: vec![Way::Ring], ..Totals::default() }).collect()
    }

    fn problems(&self) -> &[String] {
        &self.problems
    }
}

impl Process {
    fn shares_breakpoints(&self) -> bool {
        self.breakpoints.iter().any(|breakpoint| Arc::strong_count(breakpoint) > 2)
    }
}

impl Breakpoint {
    fn count(&self) -> u64 {
        self.counters.iter().map(|counter| counter.read().unwrap_or_default().value).sum()
    }
}
