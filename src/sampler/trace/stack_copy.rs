//! Copies a traced thread's stacks, whatever their size.

use std::ops::Range;

use super::arch::SAVED_STACK_POINTER_OFFSET;
use crate::address::RuntimeAddress;
use crate::host::{self, BlockedCall, Stat, read_memory as read};
use crate::sampler::stream::registers::REGISTER_COUNT;
use crate::sampler::stream::{HugeFrame, OtherMemory, Task, UserState};

const PAGE: u64 = 4 << 10;
const LARGEST_STACK: u64 = 256 << 20;
/// More than the kernel lets the first thread's stack have, short of an unlimited one.
const MAIN_STACK_REACH: u64 = 120 << 20;
/// For a stack whose top is unknown, such as a coroutine's on the heap.
const LARGEST_GUESS: u64 = 256 << 10;
/// A signal frame lies at the top of its alternate stack, below the saved vector registers.
const LARGEST_SIGNAL_FRAME: u64 = 32 << 10;

pub fn words(tid: u32, address: u64, count: usize) -> Option<Vec<u64>> {
    let bytes = read(tid, address, 8 * count);
    (bytes.len() == 8 * count).then(|| bytes.as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
}

/// The bytes from the stack pointer up, and others with their address.
type Copies = (Vec<u8>, Vec<(u64, Vec<u8>)>);

/// Knows where one thread's own stack ends.
pub struct StackReader {
    tid: u32,
    thread_pointer: u64,
    /// All that the first thread's stack may grow to. Empty for the others.
    main_stack: Range<u64>,
    huge_frame: Option<HugeFrame>,
    other: OtherMemory,
}

impl StackReader {
    /// `main_top` is where the stack began, for the first thread of a process.
    pub fn new(tid: u32, main_top: Option<u64>) -> Self {
        let main_stack = main_top.map_or(0..0, |top| top.saturating_sub(MAIN_STACK_REACH)..top + 64);
        Self { tid, thread_pointer: 0, main_stack, huge_frame: None, other: OtherMemory::default() }
    }

    pub fn of(Task { pid, tid }: Task, stat: &Stat) -> Self {
        Self::new(tid, (pid == tid).then_some(stat.stack_top))
    }

    /// For a thread that is blocked, and not stopped. All its registers but the stack pointer are unknown.
    pub fn copy_blocked(&mut self, &BlockedCall { stack_pointer, pc, .. }: &BlockedCall) -> UserState {
        if self.thread_pointer == 0 && self.main_stack.is_empty() {
            self.thread_pointer = host::robust_list(self.tid).unwrap_or(0);
        }
        let (stack, other_memory) = self.copy(stack_pointer, false);
        let (is_32_bit, registers) = (stack_pointer < 1 << 32, [stack_pointer; REGISTER_COUNT]);
        UserState { is_32_bit, pc: RuntimeAddress(pc), registers, stack, other_memory }
    }

    pub fn set_thread_pointer(&mut self, thread_pointer: u64) {
        self.thread_pointer = thread_pointer;
    }

    /// Leaves the inside of this frame out of later copies, for as long as the frame is there.
    pub fn skip(&mut self, frame: Option<HugeFrame>) {
        self.huge_frame = frame;
    }

    pub fn also_copy(&mut self, other: OtherMemory) {
        self.other = other;
    }

    pub fn copy(&self, stack_pointer: u64, may_skip: bool) -> Copies {
        let in_parts = may_skip.then(|| self.copy_around_huge_frame(stack_pointer));
        let (stack, mut others) = in_parts.flatten().unwrap_or_else(|| self.copy_whole(stack_pointer));
        let red_zone = stack_pointer.saturating_sub(OtherMemory::RED_ZONE_BYTES)..stack_pointer;
        let red_zone = self.other.has_red_zone.then_some(&red_zone);
        others.extend(self.other.ranges.iter().chain(red_zone).filter_map(|range| self.copy_mapped(range)));
        (stack, others)
    }

    /// The range may begin with a page that isn't mapped, or with a guard page.
    fn copy_mapped(&self, range: &Range<u64>) -> Option<(u64, Vec<u8>)> {
        let starts = [range.start, (range.start / PAGE + 1).saturating_mul(PAGE)].into_iter();
        let copy_from = |start| (start, read(self.tid, start, range.end.saturating_sub(start) as usize));
        starts.map(copy_from).find(|(_, bytes)| !bytes.is_empty())
    }

    /// How far the thread's own stack goes on from here, if this is it.
    fn length_from(&self, stack_pointer: u64) -> Option<u64> {
        if !self.main_stack.is_empty() {
            return self.main_stack.contains(&stack_pointer).then(|| self.main_stack.end - stack_pointer);
        }
        // C libraries put a thread's own data just above its stack.
        self.thread_pointer.checked_sub(stack_pointer).filter(|&length| length < LARGEST_STACK)
    }

    /// The stack in use and, in a handler on an alternate stack, the one that it interrupted.
    fn copy_whole(&self, stack_pointer: u64) -> Copies {
        let copy_from = |pointer| read(self.tid, pointer, self.length_from(pointer).unwrap_or(LARGEST_GUESS) as usize);
        let stack = copy_from(stack_pointer);
        // An alternate stack is seldom inside the thread's own, so that gets only a short search.
        let is_own = self.length_from(stack_pointer) == Some(stack.len() as u64);
        let searched = &stack[..stack.len().min(if is_own { LARGEST_SIGNAL_FRAME } else { LARGEST_GUESS } as usize)];
        let interrupted =
            interrupted_stack_pointer(stack_pointer, searched).map(|pointer| (pointer, copy_from(pointer)));
        (stack, Vec::from_iter(interrupted))
    }

    /// `None` unless the huge frame is still there. All bytes are fresh, so an error can only cut a stack.
    fn copy_around_huge_frame(&self, stack_pointer: u64) -> Option<Copies> {
        let (tid, HugeFrame { inside, return_addresses }) = (self.tid, self.huge_frame.as_ref()?);
        let top = stack_pointer + self.length_from(stack_pointer)?;
        let (below, above) = (inside.start.checked_sub(stack_pointer)?, top.checked_sub(inside.end)?);
        let (below, above) = (read(tid, stack_pointer, below as usize), read(tid, inside.end, above as usize));
        // The first half is the whole word of a 32-bit program.
        let is_unchanged = |&(address, word): &(u64, u64)| {
            let (start, bytes) = if address < inside.end { (stack_pointer, &below) } else { (inside.end, &above) };
            let rest = address.checked_sub(start).and_then(|offset| bytes.get(offset as usize..));
            rest.is_some_and(|rest| rest.starts_with(&(word as u32).to_ne_bytes()))
        };
        let searched = &below[..below.len().min(LARGEST_SIGNAL_FRAME as usize)];
        (return_addresses.iter().all(is_unchanged) && interrupted_stack_pointer(stack_pointer, searched).is_none())
            .then_some((below, vec![(inside.end, above)]))
    }
}

/// Looks for a signal frame whose `uc_stack` describes the memory that it lies in.
fn interrupted_stack_pointer(stack_pointer: u64, stack: &[u8]) -> Option<u64> {
    let words: &[[u8; 8]] = stack.as_chunks().0;
    words.windows(4).zip(1..).find_map(|(around, index)| {
        let [link, base, _flags, size] = std::array::from_fn(|at| u64::from_ne_bytes(around[at]));
        let to_top = base.wrapping_add(size).wrapping_sub(stack_pointer + 8 * index as u64);
        // One test that nearly always fails, since the thread waits while this goes over each word.
        let may_be_it = (to_top < LARGEST_SIGNAL_FRAME) & (link == 0) & (base != 0);
        if !may_be_it || stack_pointer.wrapping_sub(base) >= LARGEST_STACK {
            return None;
        }
        let saved = u64::from_ne_bytes(*words.get(index + SAVED_STACK_POINTER_OFFSET / 8)?);
        (!(base..base.checked_add(size)?).contains(&saved)).then_some(saved)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_huge_frame_is_left_out_only_while_the_return_addresses_around_it_are_unchanged() {
        let stack: Vec<u64> = (0..1000).collect();
        let at = |index: u64| stack.as_ptr() as u64 + 8 * index;
        let copy = |[below, above]: [u64; 2], from| {
            let mut reader = StackReader::new(std::process::id(), None);
            reader.set_thread_pointer(at(1000));
            let return_addresses = vec![(at(10), below), (at(995), above)];
            reader.skip(Some(HugeFrame { inside: at(20)..at(990), return_addresses }));
            reader.copy_around_huge_frame(at(from))
        };
        let bytes = |words: Range<u64>| words.flat_map(u64::to_ne_bytes).collect::<Vec<_>>();
        assert_eq!(copy([10, 995], 5), Some((bytes(5..20), vec![(at(990), bytes(990..1000))])));
        assert_eq!([copy([0, 995], 5), copy([10, 0], 5), copy([10, 995], 11)], [None, None, None]);
    }
}
