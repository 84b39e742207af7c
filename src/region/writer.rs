//! Finds the recorder's log, and writes a mark to it.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicI32, AtomicPtr, AtomicU32};

use super::log::{ENTRIES, LONGEST_NAME, Log, MAGIC, SEGMENT_BYTES, Switch, kind, lap, phase};
use super::system::{self, Segment};
use crate::host;

/// The reader is woken this often, long before the log is full.
const ENTRIES_PER_BELL: u32 = 2048;

#[unsafe(link_section = "pmcprof_switch")]
pub static SWITCH: Switch = Switch { magic: MAGIC, offer: AtomicI32::new(Switch::UNKNOWN) };
/// Never freed, since another thread may still be writing to an old log.
static CONNECTION: AtomicPtr<Connection> = AtomicPtr::new(ptr::null_mut());

thread_local! {
    /// The process's id and the thread's, as of its last mark.
    static IDS: Cell<(u32, u32)> = const { Cell::new((0, 0)) };
    /// One bit for each open region, the innermost lowest: whether its end is awaited.
    static AWAITED: Cell<u64> = const { Cell::new(0) };
}

struct Connection {
    log: Segment,
    /// Zero until this process has made a mark.
    pid: &'static AtomicU32,
}

/// `name` is `None` for an end.
#[inline(never)]
pub fn mark(name: Option<&str>) {
    system::keeping_errno(|| {
        if let Some(connection) = current_connection() {
            connection.write(name.map(str::as_bytes));
        }
    });
}

fn current_connection() -> Option<&'static Connection> {
    if SWITCH.offer.load(SeqCst) == Switch::UNKNOWN {
        let _ = SWITCH.offer.compare_exchange(Switch::UNKNOWN, nearest_recorder(), SeqCst, SeqCst);
    }
    let offer = Some(SWITCH.offer.load(SeqCst)).filter(|&offer| offer != Switch::IDLE)?;
    // SAFETY: the pointer is null, or comes from `Box::leak`.
    let known = unsafe { CONNECTION.load(SeqCst).as_ref() }.filter(|known| known.log.offer.load(Relaxed) == offer);
    let open = known.or_else(|| connect(offer)).filter(|connection| connection.log.is_open());
    if open.is_none() {
        let _ = SWITCH.offer.compare_exchange(offer, Switch::IDLE, SeqCst, SeqCst);
    }
    open
}

fn connect(offer: i32) -> Option<&'static Connection> {
    let log = Segment::attach(offer - 1).ok().filter(|log| log.magic.load(SeqCst) == MAGIC)?;
    let connection = &*Box::leak(Box::new(Connection { log, pid: system::word_that_fork_clears()? }));
    CONNECTION.store(ptr::from_ref(connection).cast_mut(), SeqCst);
    Some(connection)
}

/// The offer of the recorder that watches this process, or its nearest ancestor.
fn nearest_recorder() -> i32 {
    let ours = |segment: &host::SharedMemory| {
        segment.bytes == SEGMENT_BYTES && (segment.creator == 0 || segment.creator == system::user_id())
    };
    let distance = |id| {
        let log = Segment::attach(id).ok().filter(|log| log.magic.load(SeqCst) == MAGIC && log.is_open())?;
        let own = Some(std::process::id()).filter(|_| log.pid_namespace.load(SeqCst) == host::pid_namespace("self"));
        let lineage = std::iter::successors(own, |&pid| Some(host::stat(pid)?.parent).filter(|&parent| parent != 0));
        lineage.take(1000).position(|pid| log.roots.iter().any(|root| root.load(Relaxed) == pid))
    };
    let logs = host::shared_memory().into_iter().filter(ours);
    logs.filter_map(|segment| Some((distance(segment.id)?, segment.id))).min().map_or(Switch::IDLE, |(_, id)| id + 1)
}

impl Connection {
    fn write(&self, name: Option<&[u8]>) {
        let log: &Log = &self.log;
        let clipped = name.map_or(&[][..], |name| &name[..name.len().min(LONGEST_NAME)]);
        let is_awaited = if name.is_some() { self.is_listed(clipped) } else { AWAITED.get() & 1 == 1 };
        AWAITED.set(if name.is_some() { AWAITED.get() << 1 | u64::from(is_awaited) } else { AWAITED.get() >> 1 });
        let is_awaited = is_awaited || log.awaits_all.load(Relaxed) != 0;
        let (tid, is_first) = self.thread_id();
        let Some(ticket) = self.claim_entry() else { return };
        let entry = log.entry(ticket);
        entry.name.iter().zip(clipped).for_each(|(stored, &byte)| stored.store(byte, Relaxed));
        let kind = match name {
            None => kind::END,
            Some(name) if name.len() > LONGEST_NAME => kind::BEGIN_CLIPPED,
            Some(_) => kind::BEGIN,
        };
        entry.kind.store(kind | if is_first { kind::FIRST } else { 0 }, Relaxed);
        entry.length.store(clipped.len() as u8, Relaxed);
        entry.tid.store(tid, Relaxed);
        entry.time.store(system::monotonic_ns(), Relaxed);
        let state = lap(ticket) | if is_awaited { phase::AWAITED } else { phase::READY };
        entry.state.store(state, Release);
        if is_awaited {
            log.wait_while(&entry.state, state);
        } else if ticket.is_multiple_of(ENTRIES_PER_BELL) {
            log.ring();
        }
    }

    fn is_listed(&self, name: &[u8]) -> bool {
        let listed = self.log.awaited.split(|byte| byte.load(Relaxed) == 0);
        listed
            .take_while(|listed| !listed.is_empty())
            .any(|listed| listed.iter().map(|byte| byte.load(Relaxed)).eq(name.iter().copied()))
    }

    /// Also says whether this is its first mark.
    fn thread_id(&self) -> (u32, bool) {
        if self.pid.load(SeqCst) == 0 {
            // The whole log is mapped at once, so that no region pays for its pages.
            if !system::populate(&self.log) {
                self.log.entries.iter().step_by(16).for_each(|entry| _ = entry.state.fetch_add(0, SeqCst));
            }
            self.pid.store(std::process::id(), SeqCst);
        }
        let pid = self.pid.load(SeqCst);
        let is_first = IDS.get().0 != pid;
        if is_first {
            IDS.set((pid, system::thread_id()));
        }
        (IDS.get().1, is_first)
    }

    /// Gives its ticket, unless the log was closed meanwhile.
    fn claim_entry(&self) -> Option<u32> {
        let log = &self.log;
        loop {
            let ticket = log.head.fetch_add(1, SeqCst);
            while let tail = log.tail.load(SeqCst)
                && ticket.wrapping_sub(tail).cast_signed() >= ENTRIES.cast_signed()
            {
                log.wait_while(&log.tail, tail).then_some(())?;
            }
            let (free, writing) = (lap(ticket) | phase::FREE, lap(ticket) | phase::WRITING);
            if log.entry(ticket).state.compare_exchange(free, writing, SeqCst, SeqCst).is_ok() {
                return Some(ticket);
            }
        }
    }
}
