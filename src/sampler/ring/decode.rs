//! The bytes of a ring record into a [`Record`].

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use crate::address::{FileOffset, RuntimeAddress};
use crate::counter::{Pace, Ring, sample_field};
use crate::sampler::sampled_event::SampledEvent;
use crate::sampler::stream::{
    Body, FileIdentity, Mapping, Progress, Record, Sample, Taken, Task, ThreadEvent, ThreadState, UserState,
    kernel_frames, registers,
};

pub const LOST: u32 = 2;
const COMM: u32 = 3;
const EXIT: u32 = 4;
pub const THROTTLE: u32 = 5;
const FORK: u32 = 7;
pub const SAMPLE: u32 = Ring::SAMPLE;
const MMAP2: u32 = 10;
pub const SWITCH: u32 = 14;

const FLAG_EXEC: u16 = 1 << 13;
const FLAG_BUILD_ID: u16 = 1 << 14;
const FLAG_SWITCH_OUT: u16 = 1 << 13;
const FLAG_PREEMPTED: u16 = 1 << 14;

/// How one counter's samples are laid out.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub event: usize,
    pub fields: u64,
    pub weighs_by_progress: bool,
    /// A clock takes the samples, and reads the event as the other member of its group.
    pub is_polled: bool,
    /// The tracer takes this event's samples of a thread that is handed to it.
    pub can_be_traced: bool,
    pub taken: Taken,
    /// The weight of a sample that doesn't carry its own.
    pub period: u64,
}

impl Layout {
    pub fn of(sampled: &SampledEvent, index: usize) -> Self {
        let (Pace::Period(period) | Pace::Frequency(period)) = sampled.pace;
        // A clock's period is fixed, and a user-only clock's count includes the kernel's time.
        let weighs_by_progress = matches!(sampled.pace, Pace::Frequency(_)) && !sampled.event.is_clock();
        Self {
            event: index,
            fields: sampled.sampling.fields,
            weighs_by_progress,
            is_polled: sampled.is_polled,
            can_be_traced: sampled.has_user_half(),
            taken: if sampled.event.modifiers.precise > 0 { Taken::Precisely } else { Taken::Ring },
            period,
        }
    }
}

struct Cursor<'a>(&'a [u8]);

impl<'a> Cursor<'a> {
    fn bytes(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn u32(&mut self) -> Option<u32> {
        Some(u32::from_ne_bytes(self.bytes(4)?.try_into().ok()?))
    }

    fn u64(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.bytes(8)?.try_into().ok()?))
    }

    fn task(&mut self) -> Option<Task> {
        Some(Task { pid: self.u32()?, tid: self.u32()? })
    }

    fn call_chain(&mut self) -> Option<Vec<RuntimeAddress>> {
        let entries = (0..self.u64()?).map(|_| self.u64()).collect::<Option<Vec<_>>>()?;
        Some(kernel_frames(entries.into_iter()))
    }

    fn text(&mut self) -> Option<OsString> {
        let length = self.0.iter().position(|&byte| byte == 0)?;
        Some(OsString::from_vec(self.bytes(length)?.to_vec()))
    }
}

/// The 64-bit word at `index` of a record's body.
pub fn word(body: &[u8], index: usize) -> Option<u64> {
    Cursor(body.get(index * 8..)?).u64()
}

/// Copies only the part of the stack that the kernel filled, and none of it unless `needs_stack`, which
/// takes the thread and whether it was in the kernel. `losses` is how often its ring has reported any: the
/// sample's own count of them stays 0 for an inherited counter, whose losses go to its parent.
pub fn sample(
    body: &[u8],
    layout: &Layout,
    cpu: u32,
    losses: u64,
    needs_stack: impl Fn(u32, bool) -> bool,
) -> Option<Record> {
    let has = |field| layout.fields & field != 0;
    let mut cursor = Cursor(body);
    let counter = cursor.u64()?;
    let task = cursor.task()?;
    let time = cursor.u64()?;
    let weight = if has(sample_field::PERIOD) { cursor.u64()? } else { layout.period };
    let mut progress = None;
    if layout.is_polled {
        let (_size_times_and_clock, count) = (cursor.bytes(32)?, cursor.u64()?);
        progress = Some(Progress { count, lost: losses });
    } else if has(sample_field::READ) {
        let (count, _times, lost) = (cursor.u64()?, cursor.bytes(16)?, cursor.u64()?);
        progress = layout.weighs_by_progress.then_some(Progress { count, lost: lost.wrapping_add(losses) });
    }
    let kernel = if has(sample_field::CALLCHAIN) { cursor.call_chain()? } else { Vec::new() };
    let user = match cursor.u64()? {
        0 => None,
        abi => Some(user_state(&mut cursor, abi == 1, needs_stack(task.tid, !kernel.is_empty()))?),
    };
    let sample =
        Sample { event: layout.event, weight, progress, counter, kernel, ..Sample::new(task, cpu, layout.taken, user) };
    Some(Record { time, body: Body::Sample(Box::new(sample)) })
}

fn user_state(cursor: &mut Cursor<'_>, is_32_bit: bool, with_stack: bool) -> Option<UserState> {
    let mut sampled = [0; registers::SAMPLED_COUNT];
    for register in &mut sampled {
        *register = cursor.u64()?;
    }
    let (pc, registers) = registers::from_sample(&sampled, is_32_bit);
    let reserved = usize::try_from(cursor.u64()?).ok()?;
    let stack = if reserved == 0 || !with_stack {
        Vec::new()
    } else {
        let copy = cursor.bytes(reserved)?;
        copy.get(..usize::try_from(cursor.u64()?).ok()?)?.to_vec()
    };
    Some(UserState { is_32_bit, pc, registers, stack, other_memory: Vec::new() })
}

/// One hit of a breakpoint.
#[derive(PartialEq, Eq, Hash)]
pub struct Call {
    pub counter: u64,
    pub task: Task,
    pub return_address: Option<RuntimeAddress>,
}

/// From a sample with one register and one word of stack. Also gives its time.
pub fn call(body: &[u8]) -> Option<(Call, u64)> {
    let mut cursor = Cursor(body);
    let (counter, task, time, abi) = (cursor.u64()?, cursor.task()?, cursor.u64()?, cursor.u64()?);
    let (register, _reserved, top, copied) = (cursor.u64()?, cursor.u64()?, cursor.u64(), cursor.u64());
    let return_address =
        registers::return_address(register, top.filter(|_| copied == Some(8)), abi == 1).map(RuntimeAddress);
    Some((Call { counter, task, return_address }, time))
}

pub fn switch(flags: u16, body: &[u8]) -> Option<Record> {
    let mut cursor = Cursor(body);
    let (task, time) = (cursor.task()?, cursor.u64()?);
    let state = match (flags & FLAG_SWITCH_OUT, flags & FLAG_PREEMPTED) {
        (0, _) => ThreadState::Running,
        (_, 0) => ThreadState::Waiting,
        _ => ThreadState::Ready,
    };
    Some(Record { time, body: Body::Thread(task, ThreadEvent::Switched(state)) })
}

/// A mapping, a name, a fork or an exit.
pub fn task_record(kind: u32, flags: u16, body: &[u8]) -> Option<Record> {
    let time = Cursor(body.get(body.len().checked_sub(16)?..)?).u64()?;
    let mut cursor = Cursor(body);
    let body = match kind {
        MMAP2 => Body::Map(Box::new(mapping(&mut cursor, flags)?)),
        COMM => {
            let (task, name) = (cursor.task()?, cursor.text()?);
            if flags & FLAG_EXEC == 0 { Body::Rename { task, name } } else { Body::Exec { task, name } }
        }
        FORK | EXIT => {
            let (pid, parent_pid) = (cursor.u32()?, cursor.u32()?);
            let (tid, parent_tid) = (cursor.u32()?, cursor.u32()?);
            let (child, parent) = (Task { pid, tid }, Task { pid: parent_pid, tid: parent_tid });
            if kind == FORK { Body::Fork { child, parent } } else { Body::Exit(child) }
        }
        _ => return None,
    };
    Some(Record { time, body })
}

fn mapping(cursor: &mut Cursor<'_>, flags: u16) -> Option<Mapping> {
    let task = cursor.task()?;
    let start = cursor.u64()?;
    let end = start.checked_add(cursor.u64()?)?;
    let offset = FileOffset(cursor.u64()?);
    let mut file = Cursor(cursor.bytes(24)?);
    let identity = if flags & FLAG_BUILD_ID != 0 {
        let length = usize::from(file.bytes(4)?[0]);
        FileIdentity::BuildId(file.bytes(length)?.to_vec())
    } else {
        FileIdentity::Inode { major: file.u32()?, minor: file.u32()?, inode: file.u64()? }
    };
    let _protection_and_flags = cursor.u64()?;
    let range = RuntimeAddress(start)..RuntimeAddress(end);
    Some(Mapping { task, range, offset, path: cursor.text()?.into(), identity })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const LAYOUT: Layout = Layout {
        event: 2,
        fields: sample_field::CALLCHAIN,
        weighs_by_progress: false,
        is_polled: false,
        can_be_traced: true,
        taken: Taken::Ring,
        period: 100,
    };

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_ne_bytes()).collect()
    }

    fn decoded(words: &[u64]) -> Sample {
        match sample(&bytes(words), &LAYOUT, 0, 0, |_, _| true).unwrap().body {
            Body::Sample(sample) => *sample,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_kernel_thread_has_no_user_state() {
        let sample = decoded(&[1, 0, 5, 2, -128_i64 as u64, 0xffff_8000_0000_1000, 0, 0]);
        assert_eq!(sample.kernel, [RuntimeAddress(0xffff_8000_0000_1000)]);
        assert_eq!((sample.event, sample.weight), (2, 100));
        assert!(sample.user.is_none());
    }

    #[test]
    fn only_the_filled_part_of_the_stack_is_kept() {
        let mut words = vec![1, 0, 5, 0, 2];
        words.extend([0; registers::SAMPLED_COUNT]);
        words.extend([24, 7, 8, 9, 16]);
        assert_eq!(decoded(&words).user.unwrap().stack, bytes(&[7, 8]));
    }

    proptest! {
        #[test]
        fn no_record_yields_more_than_it_holds(words in prop::collection::vec(prop_oneof![0..40_u64, any::<u64>()], 0..80), kind in 0..12_u32, flags: u16) {
            let body = bytes(&words);
            if let Some(Record { body: Body::Sample(sample), .. }) = sample(&body, &LAYOUT, 0, 0, |_, _| true) {
                prop_assert!(sample.kernel.len() * 8 + sample.user.map_or(0, |user| user.stack.len()) < body.len());
            }
            if let Some(Record { body: Body::Map(mapping), .. }) = task_record(kind, flags, &body) {
                prop_assert!(mapping.range.start <= mapping.range.end);
            }
        }
    }
}
