//! The arguments of perf_event_open.

use std::fs::File;
use std::io;
use std::sync::Arc;

use super::{Descriptor, backend};
use crate::event::{Encoding, Event, Levels};

/// The `PERF_SAMPLE_*` bits. A sample holds its fields in the order given here.
pub mod sample_field {
    pub const IDENTIFIER: u64 = 1 << 16;
    pub const IP: u64 = 1;
    pub const TID: u64 = 1 << 1;
    pub const TIME: u64 = 1 << 2;
    pub const PERIOD: u64 = 1 << 8;
    pub const READ: u64 = 1 << 4;
    pub const CALLCHAIN: u64 = 1 << 5;
    pub const REGS_USER: u64 = 1 << 12;
    pub const STACK_USER: u64 = 1 << 13;
}

const FORMAT_TIMES: u64 = 0b11;
const FORMAT_GROUP: u64 = 1 << 3;
const FORMAT_LOST: u64 = 1 << 4;

/// How often a counter overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    Period(u64),
    Frequency(u64),
}

#[derive(Clone, Debug)]
pub enum Subject {
    /// 0 is the calling thread.
    Task(u32),
    Cgroup(Arc<File>),
    Everything,
}

/// Whose events a counter counts, and where. Only a task can be followed to any CPU.
#[derive(Clone, Debug)]
pub struct Place {
    pub subject: Subject,
    pub cpu: Option<u32>,
}

impl Place {
    pub const THIS_THREAD: Self = Self::task(0);

    pub const fn task(tid: u32) -> Self {
        Self { subject: Subject::Task(tid), cpu: None }
    }

    /// A place to test whether an event opens: this thread, or a CPU if the event's unit can't follow a task.
    pub fn for_trying(event: &Event) -> Self {
        match &event.encodings[0].pmu {
            Some(pmu) if pmu.is_shared => Self { subject: Subject::Everything, cpu: pmu.cpus.first().copied() },
            _ => Self::THIS_THREAD,
        }
    }

    pub fn is_task(&self) -> bool {
        matches!(self.subject, Subject::Task(_))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Start {
    #[default]
    Stopped,
    AtExec,
    Running,
}

/// What a counter writes to its ring.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sampling {
    pub pace: Option<Pace>,
    pub fields: u64,
    pub registers: u64,
    pub stack_bytes: u32,
    /// Wake the reader once the ring holds this much.
    pub wakeup_bytes: u32,
    /// Report mappings, names, forks and exits.
    pub tasks: bool,
    /// Report each time that a task gets a CPU or leaves it.
    pub switches: bool,
    /// Identify mapped files by build id. Linux 5.12.
    pub build_ids: bool,
    /// Count what didn't fit in the ring. Linux 6.0.
    pub count_lost: bool,
    /// The `READ` field holds the whole group.
    pub reads_group: bool,
    /// Times are by the kernel's own clock, and not the monotonic one. A group has one clock for all members.
    pub keeps_clock: bool,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub encoding: Encoding,
    pub levels: Levels,
    pub precise: u8,
    pub pinned: bool,
    pub exclusive: bool,
    pub inherit: bool,
    /// Linux 5.13.
    pub ends_at_exec: bool,
    pub start: Start,
    pub sampling: Sampling,
}

impl Request {
    pub fn new(encoding: Encoding, levels: Levels) -> Self {
        Self {
            encoding,
            levels,
            precise: 0,
            pinned: false,
            exclusive: false,
            inherit: false,
            ends_at_exec: false,
            start: Start::Stopped,
            sampling: Sampling::default(),
        }
    }

    /// For one of `event`'s encodings, with its modifiers.
    pub fn of(event: &Event, encoding: &Encoding, levels: Levels) -> Self {
        let modifiers = &event.modifiers;
        Self {
            precise: modifiers.precise,
            pinned: modifiers.pinned,
            exclusive: modifiers.exclusive,
            ..Self::new(encoding.clone(), levels)
        }
    }

    /// Where the driver refuses the usual way of asking, asks in the way that it takes.
    pub fn open(&self, place: &Place, mut leader: Option<&mut Descriptor>) -> io::Result<Descriptor> {
        let (mut attr, mut alias) = (self.attr(place, leader.is_none()), self.encoding.alias);
        loop {
            let error = match backend::open(attr, place, leader.as_mut().map(|leader| &mut leader.handle)) {
                Ok((handle, id)) => return Ok(Descriptor { handle, id }),
                Err(error) => error,
            };
            match (error.raw_os_error(), alias) {
                (Some(libc::ENOENT), Some(own)) => ((attr.type_, attr.config), alias) = (own, None),
                // Apple's PMU needs this bit, and AMD's IBS refuses it.
                (Some(libc::EOPNOTSUPP), _) if attr.exclude_guest() == 0 => attr.set_exclude_guest(1),
                _ => return Err(error),
            }
        }
    }

    fn attr(&self, place: &Place, is_leader: bool) -> backend::Attr {
        let mut attr = backend::Attr::default();
        attr.size = size_of::<backend::Attr>() as u32;
        (attr.type_, attr.bp_type) = (self.encoding.kind, self.encoding.breakpoint);
        let [config, config1, config2] = self.encoding.config;
        attr.config = config;
        attr.config1 = config1;
        attr.config2 = config2;
        attr.set_exclude_user((!self.levels.user).into());
        attr.set_exclude_kernel((!self.levels.kernel).into());
        attr.set_exclude_hv((!self.levels.hypervisor).into());
        // x86 refuses precision for a counter that takes no samples.
        attr.set_precise_ip(self.sampling.pace.map_or(0, |_| self.precise.into()));
        // In a group, only the leader may be pinned or exclusive.
        attr.set_pinned((self.pinned && is_leader).into());
        attr.set_exclusive((self.exclusive && is_leader).into());
        attr.set_inherit((self.inherit && place.is_task()).into());
        attr.set_disabled((self.start != Start::Running).into());
        attr.set_enable_on_exec((self.start == Start::AtExec).into());
        attr.set_remove_on_exec(self.ends_at_exec.into());
        self.sampling.fill(&mut attr);
        attr
    }
}

impl Sampling {
    fn fill(&self, attr: &mut backend::Attr) {
        attr.read_format = FORMAT_TIMES
            | if self.count_lost { FORMAT_LOST } else { 0 }
            | if self.reads_group { FORMAT_GROUP } else { 0 };
        if let Some(Pace::Period(value) | Pace::Frequency(value)) = self.pace {
            attr.sample_period = value;
            attr.set_freq(matches!(self.pace, Some(Pace::Frequency(_))).into());
        }
        attr.sample_type = self.fields;
        attr.sample_regs_user = self.registers;
        attr.sample_stack_user = self.stack_bytes;
        attr.set_exclude_callchain_user((self.fields & sample_field::CALLCHAIN != 0).into());
        attr.set_watermark((self.wakeup_bytes != 0).into());
        attr.wakeup_watermark = self.wakeup_bytes;
        if self.fields & sample_field::TIME != 0 && !self.keeps_clock {
            attr.set_sample_id_all(1);
            attr.set_use_clockid(1);
            attr.clockid = libc::CLOCK_MONOTONIC;
        }
        attr.set_context_switch(self.switches.into());
        if self.tasks {
            attr.set_mmap(1);
            attr.set_mmap2(1);
            attr.set_comm(1);
            attr.set_comm_exec(1);
            attr.set_task(1);
            attr.set_build_id(self.build_ids.into());
        }
    }
}
