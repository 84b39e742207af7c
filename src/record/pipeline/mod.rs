//! The stage that unwinds each sample, throws its stack bytes away, and writes the chunks.

mod closing;
pub mod replay;

use std::ffi::OsStr;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::code::Images;
use super::counting_cost::CountingCost;
use super::feed::Gauges;
use super::files::Item;
use super::hints::Hints;
use super::idle::Idle;
use super::jit::JitProcess;
use super::naming::Naming;
use super::process_code::ProcessCode;
use super::processes::{Processes, Region};
use super::unwinding::{Batch, Job, unwind_sample};
use super::wall::{Ledger, Place, Unseen, WaitNamer};
use super::{Sink, StartError, chains, cycles};
use crate::host;
use crate::profile::{self, Builder, EventId, EventKind, Header, LabelSetId, ModuleKind, Note, NoteKind};
use crate::sampler::stream::{self as sampler, Body, CountedCalls, Record, Sample};
use crate::symbolize::KernelSymbols;
use crate::threads::{NoThread, NumaPool};
use crate::unwind::{Code, CodeAddress};

const FLUSH_INTERVAL: Duration = Duration::from_millis(500);
/// How long a wait for a lock is kept out of a file, and out of a live profile, until its waker is known.
const WAKER_PATIENCE: (Duration, Duration) = (Duration::from_secs(30), Duration::from_millis(500));

pub struct Pipeline<S> {
    sink: S,
    header: Header,
    is_finished: bool,
    builder: Builder,
    images: Images,
    processes: Processes,
    pool: NumaPool<Batch>,
    /// Samples since the last record that changed anything about a thread.
    jobs: Vec<Job>,
    hints: Hints,
    idle: Idle,
    /// Where cycles are counted: the samples of working CPUs that have yet to get theirs.
    without_cycles: Option<Vec<profile::Sample>>,
    /// Only for `--wall`.
    ledger: Option<Ledger>,
    has_switches: bool,
    wait_namer: WaitNamer,
    unseen: Unseen,
    counting_cost: CountingCost,
    /// The time of the latest record.
    time: u64,
    gauges: Arc<Gauges>,
    /// When the present profile began.
    started: u64,
    /// The counters' totals when it began, and as last reported.
    totals: [Vec<profile::Totals>; 2],
    has_rotated: bool,
    last_flush: Instant,
}

impl<S: Sink> Pipeline<S> {
    /// Gives the header to the sink before it returns, so that a full disk is found at once.
    pub fn new(
        sink: S,
        header: Header,
        has_switches: bool,
        gauges: Arc<Gauges>,
        hints: Hints,
    ) -> Result<Self, StartError> {
        let patience = if S::MAY_START_OVER { WAKER_PATIENCE.1 } else { WAKER_PATIENCE.0 }.as_nanos() as u64;
        let wall = header.events.first().filter(|event| event.kind == EventKind::WallTime);
        let mut pipeline = Self {
            sink,
            ledger: wall.map(|event| Ledger::new(event.clock_period(), has_switches, event.excludes_kernel, patience)),
            has_switches,
            wait_namer: WaitNamer::default(),
            unseen: Unseen::default(),
            counting_cost: CountingCost::default(),
            time: 0,
            header: header.clone(),
            is_finished: false,
            without_cycles: header.events.iter().any(|event| event.is_estimated).then(Vec::new),
            builder: Builder::new(header),
            images: Images::new(Naming::start().map_err(NoThread::from)?),
            processes: Processes::default(),
            pool: NumaPool::start("unwind", &host::online_cpus().unwrap_or_default(), Batch::run)?,
            jobs: Vec::new(),
            hints,
            idle: Idle::default(),
            gauges,
            started: sampler::now(),
            totals: Default::default(),
            has_rotated: false,
            last_flush: Instant::now(),
        };
        pipeline
            .builder
            .take_chunks()
            .into_iter()
            .try_for_each(|chunk| pipeline.sink.take(chunk))
            .map_err(StartError::Sink)?;
        Ok(pipeline)
    }

    /// `None` if the stage before has died.
    pub fn run(mut self, batches: &Receiver<Vec<Item>>) -> Option<S> {
        while !self.is_finished {
            match batches.recv_timeout(FLUSH_INTERVAL.saturating_sub(self.last_flush.elapsed())) {
                Ok(batch) => batch.into_iter().for_each(|item| self.take(item)),
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return None,
            }
            self.finish_jobs();
            self.account(Ledger::advance);
            self.images.naming.dispatch_if_due();
            if self.last_flush.elapsed() >= FLUSH_INTERVAL {
                self.flush();
                self.images.close_unused(&self.processes.mapped_images());
                self.bound_live_memory();
            }
        }
        Some(self.sink)
    }

    /// Under `--wall`, gives the ledger and the latest time to `work`, and adds what that charges to the profile.
    fn account(&mut self, work: impl FnOnce(&mut Ledger, u64)) {
        let Some(ledger) = &mut self.ledger else { return };
        work(ledger, self.time);
        for charge in std::mem::take(&mut ledger.charges) {
            self.unseen.add(charge.weight, charge.place.is_none().then_some(charge.state));
            let sample = charge.sample(&mut self.builder);
            let thread =
                self.processes.get(charge.task.pid).thread_entry(charge.task, |thread| self.builder.add_thread(thread));
            self.add_sample(profile::Sample { thread, ..sample }, charge.time);
        }
    }

    fn take(&mut self, item: Item) {
        if !matches!(item, Item::Mapped(..) | Item::Record(Record { body: Body::Sample(_), .. })) {
            self.finish_jobs();
        }
        match item {
            Item::Record(record) => self.take_record(record),
            Item::Mapped(mapping, backing) => {
                let process = self.processes.get(mapping.task.pid);
                let is_program = process.would_be_program(&backing);
                let image = self.images.register(mapping.path, backing, is_program);
                process.executable = process.executable.or(image.filter(|_| is_program));
                process.has_sanitizer = None;
                process.space.insert(Region { range: mapping.range, offset: mapping.offset, image });
            }
            Item::Note(text) => self.builder.note(Note::new(NoteKind::Symbols, text)),
            Item::JitStarted { pid, id, parent } => {
                self.processes.get(pid).jit = Some(id);
                self.images.jits.start(id, parent);
            }
            Item::JitGrew(id, update) => self.images.jits.grow(id, update, &mut self.builder),
            Item::JitEnded(id) => self.images.jits.end(id, &mut self.builder),
            Item::EndRun(run) => {
                self.end_run(run);
                self.processes.forget_all();
            }
            Item::Finish(conclusion) => self.finish(conclusion),
        }
    }

    fn take_record(&mut self, record: Record) {
        self.gauges.release(&record);
        self.time = record.time;
        let text = |name: &OsStr| profile::text(name.as_encoded_bytes()).into_owned();
        match record.body {
            Body::Sample(sample) => self.queue_sample(sample, record.time),
            Body::Fork { child, parent } => {
                self.processes.fork(child, parent);
                self.account(|ledger, time| ledger.born(child, time));
            }
            Body::Exec { task, name } => {
                self.account(|ledger, time| ledger.exec(task, time));
                self.wait_namer.forget_process(task.pid);
                self.processes.exec(task.pid, text(&name));
            }
            Body::Rename { task, name } => self.processes.rename(task, text(&name)),
            Body::Exit(task) => {
                self.account(|ledger, time| ledger.end_thread(task, time));
                self.processes.end_thread(task);
                self.hints.forget(task);
            }
            Body::Thread(task, event) => self.account(|ledger, time| ledger.take(task, time, event)),
            Body::Lock { pid, address, sign } => self.account(|ledger, time| ledger.add_sign(pid, address, time, sign)),
            Body::Sampling(is_on) => self.account(|ledger, time| ledger.set_sampling(is_on, time)),
            Body::Calls(calls) => self.add_calls(calls, record.time),
            Body::Patched(task, module) => self.processes.get(task.pid).space.patch(module),
            Body::Traced { .. } => {}
            Body::Untraced(task) => self.hints.forget(task),
            Body::ProcessEnd { pid } => self.processes.end_process(pid),
            Body::TaskRecordsLost => {
                self.processes.forget_all();
                let text = "the kernel dropped records of mappings and forks, so some samples have no names; raise `ulimit -l`";
                self.builder.note(Note::new(NoteKind::Loss, text));
            }
            Body::Cycles(counts) => {
                let samples = self.without_cycles.as_mut().map(std::mem::take).unwrap_or_default();
                cycles::spread(&counts, &samples).into_iter().for_each(|sample| self.builder.add_sample(sample));
            }
            Body::Totals(totals) => self.set_totals(totals),
            Body::Rotate => self.rotate(),
            // The stage before has made an `Item::Mapped` of it.
            Body::Map(_) => {}
        }
    }

    fn queue_sample(&mut self, mut sample: Box<Sample>, time: u64) {
        let process = self.processes.get(sample.task.pid);
        if self.images.other_kernel.is_none() {
            KernelSymbols::drop_stale_links(&mut sample.kernel);
        }
        process.is_loading &=
            !sample.kernel.is_empty() && sample.user.as_ref().is_none_or(|user| user.stack.is_empty());
        if process.is_loading {
            sample.user = None;
        }
        self.jobs.push(Job { sample, time, space: process.space.clone(), jit: process.jit, stack: None });
    }

    fn finish_jobs(&mut self) {
        let mut jobs = std::mem::take(&mut self.jobs);
        if self.pool.size() > 1 && jobs.len() > 1 {
            let mut batches: Vec<_> = (0..self.pool.size()).map(|_| Batch::default()).collect();
            for job in jobs {
                let batch = &mut batches[self.pool.worker_of(job.sample.cpu)];
                batch.table.get_or_insert_with(|| self.images.table.clone());
                batch.jobs.push(job);
            }
            jobs = self
                .pool
                .run(batches, |batch| batch.table.is_some())
                .into_iter()
                .flat_map(|batch| batch.jobs)
                .collect();
            jobs.sort_by_key(|job| job.time);
        }
        jobs.into_iter().for_each(|job| self.finish_job(job));
    }

    fn finish_job(&mut self, Job { sample, time, space, jit, stack }: Job) {
        let Self { builder, images, .. } = self;
        let process = self.processes.get(sample.task.pid);
        let is_32_bit = sample.user.as_ref().is_some_and(|user| user.is_32_bit);
        let jit = JitProcess { id: jit, task: sample.task, is_32_bit, time };
        let stack = stack.or_else(|| unwind_sample(&sample, &mut ProcessCode { images, builder, space: &space, jit }));
        let (mut locations, mut is_whole) = (Vec::new(), true);
        if let Some(((sites, unwound), user)) = stack.as_ref().zip(sample.user.as_ref()) {
            if self.header.import.is_none() {
                self.hints.observe(&sample, unwound, || images.has_sanitizer(process));
            }
            locations.extend(sites.iter().rev().map(|site| site.location));
            if sites.is_empty() {
                locations.push(images.unmapped_location(user.pc, builder));
            }
            if let Some(reason) = unwound.cut_reason(sample.taken) {
                is_whole = false;
                builder.explain_cut(locations[0], reason);
            }
        }
        let mut cut_chain = None;
        if let Some(chain) = &sample.chain {
            (locations, cut_chain) = chains::locations(chain, &mut ProcessCode { images, builder, space: &space, jit });
        }
        if sample.wait.is_some() {
            let place = stack.map(|(sites, _)| {
                let (place, hint) = self.wait_namer.place(&sample, &sites, |site| images.symbol_at(site));
                hint.into_iter().for_each(|hint| self.hints.send(hint));
                Place { stack: builder.stack(is_whole, locations), region: sample.region.clone(), ..place }
            });
            return self.account(|ledger, _| ledger.waits(sample.task, time, place));
        }
        let is_idle = images.other_kernel.is_none() && self.idle.is_idle(&sample);
        if is_idle {
            locations.push(builder.pseudo_location("[idle]", ModuleKind::Unknown));
        } else {
            for (depth, &address) in sample.kernel.iter().enumerate().rev() {
                let address = if depth == 0 { CodeAddress::Interrupted(address) } else { CodeAddress::Return(address) };
                locations.push(images.kernel_location(address.instruction(), builder));
            }
        }

        if let Some((reason, &outermost)) = cut_chain.zip(locations.first()) {
            builder.explain_cut(outermost, reason);
        }
        let stack = builder.stack(is_whole && cut_chain.is_none(), locations);
        let thread = process.thread_entry(sample.task, |thread| builder.add_thread(thread));
        let (event, cpu, weight) = (EventId(sample.event as u32), sample.cpu, sample.weight);
        let labels =
            sample.region.as_deref().map_or(LabelSetId::EMPTY, |region| builder.label_set_in(Some(region), &[]));
        let stored = profile::Sample { event, thread, cpu, stack, weight, labels, ..profile::Sample::default() };
        self.unseen.add(weight, None);
        self.counting_cost.add(&sample, &space);
        let place = || Place { stack, cpu, region: sample.region.clone(), ..Place::default() };
        self.account(|ledger, _| ledger.ran(sample.task, time, place(), weight));
        let stored = self.add_sample(stored, time);
        if let Some(samples) = self.without_cycles.as_mut().filter(|_| !is_idle) {
            samples.push(stored);
        }
    }

    fn add_calls(
        &mut self,
        CountedCalls { event, task, cpu, callee, caller, count, program }: CountedCalls,
        time: u64,
    ) {
        let Self { builder, images, .. } = self;
        let process = self.processes.running(task.pid, program);
        let caller = caller.address(|address| process.space.find(CodeAddress::Return(address).instruction()).is_some());
        let jit = JitProcess { id: process.jit, task, is_32_bit: false, time };
        let mut code = ProcessCode { images, builder, space: &process.space, jit };
        let Some(callee) = code.frame(CodeAddress::Interrupted(callee)) else { return };
        let caller = caller.and_then(|address| code.frame(CodeAddress::Return(address)));
        let stack = builder.stack(false, caller.into_iter().chain([callee]).map(|site| site.location));
        let thread = process.thread_entry(task, |thread| builder.add_thread(thread));
        let microseconds = time.saturating_sub(self.started) / 1000;
        let event = EventId(event as u32);
        builder.add_sample(profile::Sample {
            microseconds,
            event,
            thread,
            cpu,
            stack,
            weight: count,
            ..Default::default()
        });
    }

    fn add_sample(&mut self, sample: profile::Sample, time: u64) -> profile::Sample {
        let timed = profile::Sample { microseconds: time.saturating_sub(self.started) / 1000, ..sample };
        self.builder.add_sample(timed);
        self.gauges.samples.fetch_add(1, Relaxed);
        timed
    }
}
