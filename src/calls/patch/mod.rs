//! Counts calls by patching: each function's first instructions become a jump to a stub, which counts the call by its
//! return address, runs those instructions and jumps back.
//!
//! A module is patched in memory while the tracer holds its process still, before any of its code has run. After that
//! the program needs nothing from pmcprof.

// x86_64 needs all that is here, and other CPUs less.
#![cfg_attr(not(target_arch = "x86_64"), allow(dead_code, unused_variables))]

mod arch;
mod arcs;
mod code;
mod install;
mod module;
mod plan;
mod process;
mod refusal;
mod selection;
mod table;
mod unwind_info;

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use self::process::{NewCalls, Process};
pub use self::selection::{Selection, Wanted};
use crate::address::{LinkAddress, RuntimeAddress};
use crate::host::{self, Status};
use crate::sampler::stream::{Body, Caller, CountedCalls, Mapping, Record, Task, Totals, now};
use crate::sampler::{CallCounter, CallStop};
use crate::symbolize::Binary;

/// The least time between readings of all tables, and what each arc that was read adds, so that the profile stays small.
const READING_INTERVAL_NS: u64 = 50_000_000;
const NS_PER_ARC: u64 = 1_000_000;
/// Reading takes at most one part in this many of the time.
const READING_SHARE: u64 = 50;

/// How long a process must be stopped at each system call.
#[derive(Clone, Default)]
enum Watch {
    /// Until its exec returns.
    Starting,
    /// Until it makes a call from outside this code, which is its loader's.
    Loading(Range<RuntimeAddress>),
    /// Something wanted may yet be loaded, or be unloaded and come again.
    Always,
    #[default]
    No,
}

#[derive(Default)]
struct Target {
    watch: Watch,
    has_sanitizer: bool,
    /// The files that it had when it last mapped code.
    files: Vec<Arc<Binary>>,
    /// Modules that couldn't be patched when they were new. Later, their code may be running.
    failed: FxHashSet<u64>,
    process: Option<Process>,
}

pub struct Patcher {
    selection: Arc<Selection>,
    targets: FxHashMap<u32, Target>,
    programs: u32,
    own_filters: u32,
    next_reading: u64,
    output: Output,
}

struct Output {
    first_event: usize,
    is_counting: bool,
    records: Vec<Record>,
    /// For each event.
    totals: Vec<u64>,
    problems: Vec<String>,
}

impl Output {
    fn emit(&mut self, body: Body) {
        self.records.push(Record { time: now(), body });
    }

    fn add_calls(&mut self, calls: Vec<NewCalls>, process: &Process) {
        if process.has_lost_calls {
            self.problem("the counts of calls are too low: a thread has more arcs than its table holds".into());
        }
        for NewCalls { task, callee, caller, count } in
            calls.into_iter().filter(|_| self.is_counting).collect::<Vec<_>>()
        {
            self.totals[callee.event] += count;
            self.emit(Body::Calls(CountedCalls {
                event: self.first_event + callee.event,
                task,
                cpu: 0,
                callee: RuntimeAddress(callee.address),
                caller: if count == 0 { Caller::Unknown } else { Caller::EndingIn(caller) },
                count,
                program: Some(process.program),
            }));
        }
    }

    fn problem(&mut self, problem: String) {
        if !self.problems.contains(&problem) {
            self.problems.push(problem);
        }
    }
}

impl Patcher {
    /// `events` are the numbers in the recording of the events of calls.
    pub fn new(selection: Arc<Selection>, events: Range<usize>, is_counting: bool) -> Self {
        let (records, problems, totals) = (Vec::new(), Vec::new(), vec![0; events.len()]);
        let output = Output { first_event: events.start, is_counting, records, totals, problems };
        let own_filters = Status::of(std::process::id()).seccomp_filters();
        Self { selection, targets: FxHashMap::default(), programs: 0, own_filters, next_reading: 0, output }
    }

    /// The process's exec has returned, and nothing of the new program has run.
    fn start_program(&mut self, task: Task, pc: RuntimeAddress) {
        let files = self.mapped_files(task);
        let Some(target) = self.targets.get_mut(&task.pid) else { return };
        let program = files.iter().map(|(file, _)| file).find(|file| file.file.is_executable());
        target.has_sanitizer = program.is_some_and(|program| refusal::has_sanitizer(program));
        target.watch = Watch::No;
        let is_program_alone = matches!(self.selection.wanted, Wanted::Programs);
        if is_program_alone && program.is_some_and(|program| self.selection.prepare(program).is_err()) {
            return;
        }
        self.programs += 1;
        let started = match () {
            () if target.has_sanitizer => Err("it is built with a sanitizer".into()),
            () if files.iter().any(|(file, _)| !file.file.is_64_bit) => Err("it is a 32-bit program".into()),
            () if Status::of(task.tid).seccomp_filters() > self.own_filters => {
                Err("it has a seccomp filter, which may forbid that".into())
            }
            () => Process::start(task, self.programs).map_err(|error| error.to_string()),
        };
        match started {
            Ok(process) => target.process = Some(process),
            Err(_) if !host::is_alive(task.tid) => return,
            Err(reason) => {
                let name = program.map_or_else(|| "a process".into(), |program| selection::file_name(program));
                return self.output.problem(format!("the calls of {name} weren't counted: {reason}"));
            }
        }
        let loader = Mapping::all_of(task).into_iter().find(|mapping| mapping.range.contains(&pc));
        target.watch = loader.map_or(Watch::Always, |loader| Watch::Loading(loader.range));
        self.patch_new_code(task, files);
    }

    /// Each with what is added to its link addresses.
    fn mapped_files(&self, task: Task) -> Vec<(Arc<Binary>, u64)> {
        let file = |mapping: Mapping| {
            let binary = self.selection.locate(&mapping)?;
            let segment = binary.file.code_segments().next()?;
            let offset = binary.file.file_offset(LinkAddress(segment.address))?.0;
            let start = mapping.range.start.0.checked_add(offset.checked_sub(mapping.offset.0)?)?;
            let bias = start.wrapping_sub(segment.address);
            (start.checked_add(segment.size)? <= mapping.range.end.0).then_some((binary, bias))
        };
        let is_private_code = |entry: &host::MapsEntry| entry.is_executable && !entry.is_shared && entry.inode != 0;
        let entries = host::maps(task.tid).into_iter().filter(is_private_code);
        entries.filter_map(|entry| file(Mapping::of(task, entry))).collect()
    }

    fn patch_new_code(&mut self, task: Task, files: Vec<(Arc<Binary>, u64)>) {
        let Some(target @ Target { process: Some(_), .. }) = self.targets.get_mut(&task.pid) else { return };
        let Some(process) = &mut target.process else { return };
        for (file, bias) in files.iter().filter(|(_, bias)| !target.failed.contains(bias)).collect::<Vec<_>>() {
            let Ok(Some(prepared)) = self.selection.prepare(file) else { continue };
            let program = process.program;
            match process.patch(task.tid, prepared, *bias) {
                Ok(None) => {}
                Ok(Some(module)) => {
                    self.output.emit(Body::Patched(task, module.description(program)));
                    // This names a function that was asked for, even if nothing calls it.
                    let named = module.prepared.counted.values().map(|&(_, callee)| callee);
                    let named = named.filter(|_| matches!(self.selection.wanted, Wanted::Functions(_)));
                    let moved = |callee: module::Callee| module::Callee {
                        address: callee.address.wrapping_add(*bias),
                        ..callee
                    };
                    let none =
                        named.map(|callee| NewCalls { task, callee: moved(callee), caller: 0, count: 0 }).collect();
                    self.output.add_calls(none, process);
                }
                Err(error) => {
                    target.failed.insert(*bias);
                    if host::is_alive(task.tid) {
                        let name = selection::file_name(file);
                        self.output.problem(format!("some calls of {name} weren't counted: {error}"));
                    }
                }
            }
        }
        target.files = files.into_iter().map(|(file, _)| file).collect();
        // A program is never unloaded, and a static one has no loader to wait for.
        let is_final =
            matches!(self.selection.wanted, Wanted::Programs) || !target.files.iter().any(|file| file.file.is_loader());
        if is_final && self.selection.is_complete(&target.files) {
            target.watch = Watch::No;
        }
    }

    /// The callers of a module's last calls can be named only while it is there.
    fn unload(&mut self, task: Task, range: &Range<u64>) {
        let Some(process) = self.targets.get_mut(&task.pid).and_then(|target| target.process.as_mut()) else { return };
        let goes = |module: &module::Loaded| module.is_mapped && range.contains(&module.code().start);
        if process.modules.iter().any(goes) {
            self.output.add_calls(process.new_calls(), process);
            for module in process.modules.iter_mut().filter(|module| goes(module)) {
                module.is_mapped = false;
                self.output.emit(Body::Patched(task, module.description(process.program)));
            }
        }
    }

    fn read_all(&mut self) {
        let (started, before) = (now(), self.output.records.len());
        for process in self.targets.values_mut().filter_map(|target| target.process.as_mut()) {
            self.output.add_calls(process.new_calls(), process);
        }
        let (ended, arcs) = (now(), (self.output.records.len() - before) as u64);
        self.next_reading = ended + (READING_INTERVAL_NS + arcs * NS_PER_ARC).max(READING_SHARE * (ended - started));
    }
}

impl CallCounter for Patcher {
    fn start_process(&mut self, task: Task, is_loading: bool) {
        self.end_process(task.pid);
        let watch = if is_loading { Watch::Starting } else { Watch::No };
        self.targets.insert(task.pid, Target { watch, ..Target::default() });
    }

    fn fork(&mut self, child: u32, parent: u32) {
        // By the time that its parent reports, the child may have come and gone.
        if let Some(source) = self.targets.get(&parent).filter(|_| !self.targets.contains_key(&child))
            && host::is_alive(child)
            && host::process_of(child) == Some(child)
        {
            let Target { watch, has_sanitizer, files, failed, process } = source;
            let (watch, files, failed) = (watch.clone(), files.clone(), failed.clone());
            let process = process.as_ref().map(|process| process.forked(parent));
            self.targets.insert(child, Target { watch, has_sanitizer: *has_sanitizer, files, failed, process });
        }
    }

    fn end_process(&mut self, pid: u32) {
        if let Some(mut process) = self.targets.remove(&pid).and_then(|target| target.process) {
            self.output.add_calls(process.new_calls(), &process);
        }
    }

    fn start_thread(&mut self, task: Task) {
        let Some(process) = self.targets.get_mut(&task.pid).and_then(|target| target.process.as_mut()) else { return };
        if let Some(error) = process.start_thread(task).err().filter(|_| host::is_alive(task.tid)) {
            self.output.problem(format!("the counts of calls may be too low, since threads share a table: {error}"));
        }
        for module in process.modules.iter().filter(|module| module.is_mapped && task.tid == task.pid) {
            self.output.emit(Body::Patched(task, module.description(process.program)));
        }
    }

    fn end_thread(&mut self, task: Task) {
        if let Some(process) = self.targets.get_mut(&task.pid).and_then(|target| target.process.as_mut()) {
            self.output.add_calls(process.end_thread(task.tid), process);
        }
    }

    fn system_call(&mut self, CallStop { task, pc, is_end, has_mapped_code, will_unmap }: CallStop) {
        let Some(target) = self.targets.get_mut(&task.pid) else { return };
        match &target.watch {
            Watch::Starting if is_end => return self.start_program(task, pc),
            Watch::Loading(loader) if !loader.contains(&pc) => {
                target.watch = if self.selection.is_complete(&target.files) { Watch::No } else { Watch::Always };
            }
            _ => {}
        }
        if has_mapped_code && is_end {
            self.patch_new_code(task, self.mapped_files(task));
        } else if let Some(range) = will_unmap {
            self.unload(task, &range);
        }
    }

    fn knows(&self, pid: u32) -> bool {
        self.targets.contains_key(&pid)
    }

    fn watches(&self, pid: u32) -> bool {
        self.targets.get(&pid).is_some_and(|target| !matches!(target.watch, Watch::No))
    }

    fn must_release(&self, pid: u32) -> bool {
        self.targets.get(&pid).is_some_and(|target| target.has_sanitizer)
    }

    fn set_counting(&mut self, is_counting: bool) {
        self.read_all();
        self.output.is_counting = is_counting;
    }

    fn take_records(&mut self) -> Vec<Record> {
        if now() >= self.next_reading {
            self.read_all();
        }
        std::mem::take(&mut self.output.records)
    }

    fn totals(&self) -> Vec<Totals> {
        self.output.totals.iter().map(|&count| Totals { count, ..Totals::default() }).collect()
    }

    fn problems(&self) -> &[String] {
        &self.output.problems
    }
}
