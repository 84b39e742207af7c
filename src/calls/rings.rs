//! The rings that breakpoints write to. They are apart, so that a flood of calls pushes out no sample.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use rustc_hash::FxHashMap;

use super::breakpoints::Site;
use crate::address::RuntimeAddress;
use crate::counter::{self, Descriptor, Pace, Place, Request, Sampling, Start, sample_field};
use crate::event::{Encoding, Levels};
use crate::host;
use crate::sampler::SetupError;
use crate::sampler::ring::{Buffer, COMMON_FIELDS, decode};
use crate::sampler::stream::{Body, Caller, CountedCalls, Record, registers};

/// For all CPUs together. It holds some tenths of a second of the fastest calls.
const WANTED_BYTES: usize = 4 << 20;
const LEAST_BYTES: usize = 16 << 10;

pub struct CallRings {
    /// With their CPUs.
    buffers: Vec<(u32, Buffer)>,
    /// By the ids of the counters.
    sites: FxHashMap<u64, Site>,
    first_event: usize,
    /// Whether the kernel can take a breakpoint away from a process that starts another program.
    pub ends_at_exec: bool,
    pub records: Vec<Record>,
}

fn request(address: RuntimeAddress, ends_at_exec: bool) -> Request {
    let sampling = Sampling {
        pace: Some(Pace::Period(1)),
        fields: COMMON_FIELDS | sample_field::REGS_USER | sample_field::STACK_USER,
        registers: registers::RETURN_REGISTER,
        stack_bytes: 8,
        ..Sampling::default()
    };
    Request { inherit: true, ends_at_exec, sampling, ..Request::new(Encoding::execution_of(address.0), Levels::USER) }
}

/// Sets a breakpoint on trial, and gives whether the kernel can end one at an exec.
fn try_breakpoint() -> io::Result<bool> {
    let attempt = |ends_at_exec| {
        request(RuntimeAddress(1 << 20), ends_at_exec).open(&Place::THIS_THREAD, None).map(|_| ends_at_exec)
    };
    attempt(true).or_else(|_| attempt(false))
}

pub fn has_breakpoints() -> bool {
    try_breakpoint().is_ok()
}

impl CallRings {
    pub fn open(first_event: usize) -> Result<Self, SetupError> {
        let ends_at_exec = try_breakpoint().map_err(|error| {
            SetupError::NoBreakpoints(counter::diagnosis::total_denial().unwrap_or_else(
                || match error.raw_os_error() {
                    Some(libc::ENOSPC) => "a debugger or another profiler is using them all".into(),
                    _ if cfg!(target_arch = "powerpc64") => "Linux has none on POWER".into(),
                    _ => "this CPU or its kernel has none".into(),
                },
            ))
        })?;
        let cpus = host::online_cpus().map_err(SetupError::NoCpus)?;
        let map = |bytes: usize| -> Option<Vec<_>> {
            cpus.iter().map(|&cpu| Some((cpu, Buffer::map(Buffer::owner_on(cpu, bytes / 8).ok()?, bytes)?))).collect()
        };
        // Each step down is large, to leave lockable memory for the samples.
        let wanted = (WANTED_BYTES / cpus.len()).next_power_of_two().max(128 << 10);
        let sizes = [wanted, wanted / 16, LEAST_BYTES].map(|bytes| bytes.max(LEAST_BYTES).max(host::page_bytes()));
        let buffers = sizes.into_iter().find_map(map).ok_or(SetupError::NoLockedMemory)?;
        Ok(Self { buffers, sites: FxHashMap::default(), first_event, ends_at_exec, records: Vec::new() })
    }

    /// A counter for each CPU.
    pub fn attach(&mut self, site: Site, place: &Place, is_counting: bool) -> io::Result<Vec<Descriptor>> {
        let start = if is_counting { Start::Running } else { Start::Stopped };
        let open = |(cpu, buffer): &(u32, Buffer)| {
            let place = Place { cpu: Some(*cpu), ..place.clone() };
            let counter = Request { start, ..request(site.address, self.ends_at_exec) }.open(&place, None)?;
            self.sites.insert(counter.id(), site);
            counter.share_ring_of(&buffer.owner).map(|()| counter)
        };
        self.buffers.iter().map(open).collect()
    }

    pub fn forget(&mut self, counters: &[Descriptor]) {
        self.drain();
        counters.iter().for_each(|counter| _ = self.sites.remove(&counter.id()));
    }

    pub fn event_of(&self, site: Site) -> usize {
        self.first_event + site.function
    }

    pub fn descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.buffers.iter().map(|(_, buffer)| buffer.owner.as_fd())
    }

    /// Makes one record of all the calls that are alike, dated by the first.
    pub fn drain(&mut self) {
        for (cpu, buffer) in &mut self.buffers {
            let mut alike = FxHashMap::default();
            buffer.ring.drain(|kind, _, body| {
                if let Some((call, time)) = (kind == decode::SAMPLE).then(|| decode::call(body)).flatten() {
                    alike.entry(call).or_insert((time, 0)).1 += 1;
                }
            });
            for (decode::Call { counter, task, return_address }, (time, count)) in alike {
                let Some(site) = self.sites.get(&counter) else { continue };
                let (event, caller) =
                    (self.first_event + site.function, return_address.map_or(Caller::Unknown, Caller::At));
                self.records.push(Record {
                    time,
                    body: Body::Calls(CountedCalls {
                        event,
                        task,
                        cpu: *cpu,
                        callee: site.entry,
                        caller,
                        count,
                        program: None,
                    }),
                });
            }
        }
    }
}
