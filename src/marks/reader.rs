//! Makes the log of marks, and takes them out of it. A target can write anything there, so nothing in it is trusted.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};

use super::attach;
use crate::host;
use crate::region::log::{ENTRIES, LONGEST_NAME, MAGIC, kind, lap, phase};
use crate::region::system::{self, Segment};

/// The marks at which a thread sleeps until [`Reader::release`].
#[derive(Clone, Copy)]
pub enum Awaited<'a> {
    Of(&'a [String]),
    All,
}

pub struct Mark<'a> {
    pub tid: u32,
    pub time: u64,
    /// `None` for an end.
    pub name: Option<&'a [u8]>,
    pub is_clipped: bool,
    /// The thread may be a new one with an old id, or have gone on to another program.
    pub may_be_new: bool,
}

pub struct Reader {
    log: Arc<Segment>,
    tail: u32,
    /// The tickets of entries that were still being written.
    unfinished: Vec<u32>,
    /// The ticket and the time of each mark whose thread sleeps.
    held: Vec<(u32, u64)>,
    is_attached: bool,
    notes: Vec<String>,
}

impl Reader {
    /// For the programs that this process starts from now on, or else for these running processes.
    pub fn open(running: Option<&[u32]>, awaited: Awaited<'_>) -> Result<Self> {
        let switches = running.map(attach::Switches::find);
        let (log, id) = Segment::create(switches.as_ref().and_then(attach::Switches::owner)).map_err(|error| {
            anyhow!(
                "regions need System V shared memory, and there is none to be had ({error}); `ipcs -l` shows its limits"
            )
        })?;
        let listed: Vec<u8> = match awaited {
            Awaited::Of(names) => names.iter().flat_map(|name| name.bytes().take(LONGEST_NAME).chain([0])).collect(),
            Awaited::All => Vec::new(),
        };
        if listed.len() >= log.awaited.len() {
            bail!("the names after --region come to more than {} bytes; give fewer", log.awaited.len() - 1);
        }
        log.awaited.iter().zip(listed).for_each(|(stored, byte)| stored.store(byte, Relaxed));
        log.awaits_all.store(matches!(awaited, Awaited::All).into(), Relaxed);
        log.roots
            .iter()
            .zip(running.unwrap_or(&[std::process::id()]))
            .for_each(|(root, &pid)| root.store(pid, Relaxed));
        log.pid_namespace.store(host::pid_namespace("self"), Relaxed);
        log.offer.store(id + 1, Relaxed);
        log.magic.store(MAGIC, SeqCst);
        let notes = switches.map(|switches| switches.offer(id + 1)).unwrap_or_default();
        Ok(Self {
            log: Arc::new(log),
            tail: 0,
            unfinished: Vec::new(),
            held: Vec::new(),
            is_attached: running.is_some(),
            notes,
        })
    }

    /// If so, a thread may be inside regions whose beginning wasn't seen.
    pub fn is_attached(&self) -> bool {
        self.is_attached
    }

    pub fn bell(&self) -> Bell {
        Bell { log: self.log.clone(), heard: 0 }
    }

    /// Gives each thread's new marks in their order.
    pub fn read(&mut self, mut take: impl FnMut(Mark<'_>)) {
        // A thread takes a ticket only after it has finished its last entry. With the head read first, its marks before
        // this one are therefore all ready.
        let (head, tail) = (self.log.head.load(SeqCst), self.tail);
        let count = head.wrapping_sub(tail).min(ENTRIES);
        self.tail = tail.wrapping_add(count);
        let mut name = [0; LONGEST_NAME];
        let tickets =
            std::mem::take(&mut self.unfinished).into_iter().chain((0..count).map(|index| tail.wrapping_add(index)));
        for ticket in tickets {
            let (entry, next_lap) = (self.log.entry(ticket), self.next_lap(ticket));
            let mut state = entry.state.load(Acquire);
            if state == lap(ticket) | phase::FREE {
                state = entry.state.compare_exchange(state, next_lap, SeqCst, SeqCst).err().unwrap_or(next_lap);
            }
            match state & phase::MASK {
                _ if state & !phase::MASK != lap(ticket) => continue,
                phase::READY | phase::AWAITED => {}
                _ => {
                    self.unfinished.push(ticket);
                    continue;
                }
            }
            let (kind, time) = (entry.kind.load(Relaxed), entry.time.load(Relaxed));
            let name = &mut name[..usize::from(entry.length.load(Relaxed)).min(LONGEST_NAME)];
            name.iter_mut().zip(&entry.name).for_each(|(byte, stored)| *byte = stored.load(Relaxed));
            let (kind, may_be_new) = (kind & !kind::FIRST, kind & kind::FIRST != 0);
            let (tid, is_clipped) = (entry.tid.load(Relaxed), kind == kind::BEGIN_CLIPPED);
            take(Mark { tid, time, name: (kind != kind::END).then_some(name), is_clipped, may_be_new });
            match state & phase::MASK {
                phase::AWAITED => self.held.push((ticket, time.min(system::monotonic_ns()))),
                _ => entry.state.store(next_lap, Release),
            }
        }
        if count > 0 {
            self.log.tail.store(self.tail, SeqCst);
            if self.log.head.load(SeqCst).wrapping_sub(tail) > ENTRIES {
                system::wake(&self.log.tail);
                // The writers that waited have tickets beyond what was read.
                self.log.ring();
            }
        }
    }

    /// The state of this ticket's entry when it is free for the first ticket that is still to be read.
    fn next_lap(&self, ticket: u32) -> u32 {
        lap(self.tail.wrapping_add(ticket.wrapping_sub(self.tail) % ENTRIES)) | phase::FREE
    }

    pub fn is_awaited(&self) -> bool {
        !self.held.is_empty()
    }

    /// Wakes the threads that sleep at marks which were read, and made by this time.
    pub fn release(&mut self, until: u64) {
        let (due, later): (Vec<_>, _) = self.held.iter().partition(|&&(_, time)| time <= until);
        self.held = later;
        for (ticket, _) in due {
            let state = &self.log.entry(ticket).state;
            state.store(self.next_lap(ticket), SeqCst);
            system::wake(state);
        }
    }

    /// Marks cost next to nothing again from here on. Those that were made can still be read.
    pub fn close(&mut self) {
        self.log.is_closed.store(1, SeqCst);
        self.release(u64::MAX);
        system::wake(&self.log.tail);
        self.log.ring();
    }

    pub fn notes(&self) -> Vec<String> {
        let abandoned = "the program gave up marking regions, since pmcprof didn't answer for five seconds; each thread's later work is in the region that it was in then";
        let abandoned = (self.log.was_abandoned.load(SeqCst) != 0).then(|| abandoned.into());
        self.notes.iter().cloned().chain(abandoned).collect()
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.close();
        self.log.discard_entries();
    }
}

/// Rings when a thread waits for the reader, and well before the log is full.
pub struct Bell {
    log: Arc<Segment>,
    heard: u32,
}

impl Bell {
    /// Returns false once the log is closed.
    pub fn wait(&mut self) -> bool {
        while self.log.is_open() {
            let rung = self.log.bell.load(SeqCst);
            if std::mem::replace(&mut self.heard, rung) != rung {
                return true;
            }
            system::times_out(&self.log.bell, rung, Duration::from_secs(1));
        }
        false
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn begin_writing(reader: &Reader) -> u32 {
        let ticket = reader.log.head.fetch_add(1, SeqCst);
        let state = &reader.log.entry(ticket).state;
        if state.compare_exchange(lap(ticket), lap(ticket) | phase::WRITING, SeqCst, SeqCst).is_ok() {
            ticket
        } else {
            begin_writing(reader)
        }
    }

    fn finish(reader: &Reader, ticket: u32, tid: u32) {
        reader.log.entry(ticket).tid.store(tid, SeqCst);
        reader.log.entry(ticket).state.store(lap(ticket) | phase::READY, SeqCst);
    }

    fn tids(reader: &mut Reader) -> Vec<u32> {
        let mut tids = Vec::new();
        reader.read(|mark| tids.push(mark.tid));
        tids
    }

    #[test]
    fn a_stalled_writer_holds_up_no_other_and_loses_nothing() {
        let mut reader = Reader::open(Some(&[]), Awaited::Of(&[])).unwrap();
        // The tickets wrap around on the way.
        reader.tail = 0_u32.wrapping_sub(2 * ENTRIES);
        [&reader.log.head, &reader.log.tail].iter().for_each(|word| word.store(reader.tail, SeqCst));
        reader.log.entries.iter().for_each(|entry| entry.state.store(lap(reader.tail), SeqCst));
        let (stalled, late) = (begin_writing(&reader), reader.log.head.fetch_add(1, SeqCst));
        let pass = |reader: &mut Reader| {
            for batch in 0..40 {
                (0..1000).for_each(|_| finish(reader, begin_writing(reader), batch));
                assert_eq!(tids(reader), [batch; 1000]);
            }
        };
        pass(&mut reader);
        assert_ne!(reader.log.entry(late).state.load(SeqCst), lap(late));
        finish(&reader, stalled, 77);
        assert_eq!(tids(&mut reader), [77]);
        pass(&mut reader);
        assert_eq!(reader.unfinished, [0; 0]);
    }
}
