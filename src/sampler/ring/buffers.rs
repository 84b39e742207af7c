//! One CPU's rings: one of samples and one of task records.
//!
//! They are separate so that a flood of samples can't push out a mapping, and so that a mapping
//! can wake the reader at once, while its file can still be opened.

use std::io;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::decode::{self, Layout};
use super::handover::Handovers;
use crate::counter::{Descriptor, Place, Request, Ring, Sampling};
use crate::event::{Encoding, Levels};
use crate::sampler::sampled_event::COMMON_FIELDS;
use crate::sampler::stream::{Body, Record, now};

/// A ring belongs to a counter of our own that counts nothing, so it outlives any target thread.
pub struct Buffer {
    pub owner: Descriptor,
    pub ring: Ring,
}

impl Buffer {
    pub fn owner_on(cpu: u32, wakeup_bytes: usize) -> io::Result<Descriptor> {
        let sampling = Sampling { fields: COMMON_FIELDS, wakeup_bytes: wakeup_bytes as u32, ..Sampling::default() };
        Request { sampling, ..Request::new(Encoding::DUMMY, Levels::USER) }
            .open(&Place { cpu: Some(cpu), ..Place::THIS_THREAD }, None)
    }

    /// `None` if that much memory can't be locked.
    pub fn map(owner: Descriptor, bytes: usize) -> Option<Self> {
        Some(Self { ring: Ring::map(&owner, bytes).ok()?, owner })
    }
}

pub struct CpuBuffers {
    pub cpu: u32,
    pub tasks: Buffer,
    pub samples: Buffer,
    /// How many LOST records that ring has had.
    pub losses: u64,
}

/// The CPUs that one worker drains, and what it found.
#[derive(Default)]
pub struct Drain {
    pub cpus: Vec<CpuBuffers>,
    pub layouts: Arc<FxHashMap<u64, Layout>>,
    pub with_stacks: bool,
    /// These threads' samples will be dropped, so their stacks needn't be copied.
    pub handovers: Handovers,
    pub records: Vec<Record>,
    /// What LOST and THROTTLE records have reported for each event.
    pub lost: FxHashMap<usize, u64>,
    pub throttled: FxHashMap<usize, u64>,
}

impl Drain {
    pub fn has_work(&self) -> bool {
        self.cpus.iter().any(|cpu| !cpu.tasks.ring.is_empty() || !cpu.samples.ring.is_empty())
    }

    pub fn run(&mut self) {
        for CpuBuffers { cpu, tasks, samples, losses } in &mut self.cpus {
            let mut last_time = None;
            let loss = |time: Option<u64>| Record { time: time.unwrap_or_else(now), body: Body::TaskRecordsLost };
            let overflowed = tasks.ring.drain(|kind, flags, body| {
                if kind == decode::LOST {
                    self.records.push(loss(last_time));
                } else if let Some(record) = decode::task_record(kind, flags, body) {
                    last_time = Some(record.time);
                    self.records.push(record);
                }
            });
            // The kernel's own LOST record comes only after the samples that it affects.
            if overflowed {
                self.records.push(loss(last_time));
            }
            samples.ring.drain(|kind, flags, body| {
                let layout_named_by = |index| self.layouts.get(&decode::word(body, index)?);
                let event_named_by = |index| layout_named_by(index).map_or(0, |layout| layout.event);
                match kind {
                    decode::SAMPLE => self.records.extend(layout_named_by(0).and_then(|layout| {
                        let is_traced =
                            |tid, is_in_kernel| layout.can_be_traced && self.handovers.covers(tid, is_in_kernel);
                        let needs_stack = |tid, is_in_kernel| self.with_stacks && !is_traced(tid, is_in_kernel);
                        decode::sample(body, layout, *cpu, *losses, needs_stack)
                    })),
                    decode::SWITCH => self.records.extend(decode::switch(flags, body)),
                    decode::LOST => {
                        *losses += 1;
                        *self.lost.entry(event_named_by(0)).or_default() += decode::word(body, 1).unwrap_or(0)
                    }
                    decode::THROTTLE => *self.throttled.entry(event_named_by(1)).or_default() += 1,
                    _ => {}
                }
            });
        }
    }
}
