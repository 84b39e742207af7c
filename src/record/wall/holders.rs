//! Who held a lock while a thread waited for it, and what that thread was doing.
//!
//! glibc's locks name their owner. For any other, a waiter goes to sleep only while the lock is held, and the next
//! release wakes one. So whoever makes a wake-up has held the lock since the one before.

use std::collections::VecDeque;
use std::ops::Range;

use rustc_hash::FxHashMap;

use crate::profile::StackId;
use crate::sampler::stream::LockSign;

/// Of each thread's doings, and of each lock's signs.
const MOST_KEPT: usize = 1 << 16;
/// How far a chain of waiters that each wake the next is followed.
const MOST_STRETCHES: usize = 256;

/// Under a tracer, a wait can seem to go on for this long after its wake-up.
const TRACED_WAKING_NS: u64 = 2_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Lock {
    pub pid: u32,
    pub address: u64,
    /// Which of [`LockSign::Words`] is its owner.
    pub owner_word: Option<usize>,
    /// Where it names no owner, wake-ups may show one.
    pub has_wakers: bool,
}

/// A sample of a running thread, or one of its sampled waits.
struct Doing {
    /// Empty for a running thread.
    time: Range<u64>,
    stack: StackId,
    lock: Option<Lock>,
}

#[derive(Debug, Default, PartialEq)]
pub struct Blame {
    pub stacks: FxHashMap<StackId, u64>,
    /// The time in which the lock was changing hands, or its holder was in no sample. The rest had no known holder.
    pub unsampled: u64,
}

#[derive(Default)]
pub struct Holders {
    /// A tracer misses the wake-ups of some threads more than those of others, so the seen ones can't stand for the rest.
    is_by_tracer: bool,
    threads: FxHashMap<u32, VecDeque<Doing>>,
    signs: FxHashMap<(u32, u64), VecDeque<(u64, LockSign)>>,
}

fn push_bounded<T>(list: &mut VecDeque<T>, entry: T) {
    if list.len() == MOST_KEPT {
        list.pop_front();
    }
    list.push_back(entry);
}

fn overlap(a: &Range<u64>, b: &Range<u64>) -> Range<u64> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

fn length(range: &Range<u64>) -> u64 {
    range.end - range.start
}

impl Holders {
    pub fn new(is_by_tracer: bool) -> Self {
        Self { is_by_tracer, ..Self::default() }
    }

    pub fn ran(&mut self, tid: u32, time: u64, stack: StackId) {
        push_bounded(self.threads.entry(tid).or_default(), Doing { time: time..time, stack, lock: None });
    }

    /// It goes on until [`Self::woke_up`].
    pub fn waits(&mut self, tid: u32, since: u64, stack: StackId, lock: Option<Lock>) {
        let doings = self.threads.entry(tid).or_default();
        let since = doings.back().map_or(since, |last| since.max(last.time.end));
        push_bounded(doings, Doing { time: since..u64::MAX, stack, lock });
    }

    pub fn woke_up(&mut self, tid: u32, time: u64) {
        if let Some(last) =
            self.threads.get_mut(&tid).and_then(VecDeque::back_mut).filter(|last| last.time.end == u64::MAX)
        {
            last.time.end = time.max(last.time.start);
        }
    }

    pub fn add_sign(&mut self, pid: u32, address: u64, time: u64, sign: LockSign) {
        push_bounded(self.signs.entry((pid, address)).or_default(), (time, sign));
    }

    /// Keeps what still holds at `time`.
    pub fn forget_before(&mut self, time: u64, is_waited_for: impl Fn(u32, u64) -> bool) {
        self.threads.retain(|_, doings| {
            doings.drain(..doings.partition_point(|doing| doing.time.end < time));
            !doings.is_empty()
        });
        self.signs.retain(|&(pid, address), signs| {
            let old = signs.partition_point(|&(then, _)| then < time);
            signs.drain(..old.saturating_sub(is_waited_for(pid, address).into()));
            !signs.is_empty()
        });
    }

    /// The owners during `part` of `wait`. 0 is none.
    fn owners(&self, lock: Lock, wait: &Range<u64>, part: &Range<u64>) -> Vec<(Range<u64>, u32)> {
        let Some((signs, word)) = self.signs.get(&(lock.pid, lock.address)).zip(lock.owner_word) else {
            return Vec::new();
        };
        let first = signs.partition_point(|&(time, _)| time < wait.start);
        let first = first.max(signs.partition_point(|&(time, _)| time < part.start).saturating_sub(1));
        let mut owners: Vec<(Range<u64>, u32)> = Vec::new();
        for &(time, sign) in signs.range(first..).take_while(|&&(time, _)| time <= wait.end) {
            let LockSign::Words { words, age } = sign else { continue };
            match owners.last_mut() {
                None => owners.push((wait.clone(), words[word])),
                Some((_, owner)) if *owner == words[word] => {}
                Some((stretch, _)) => {
                    let change = time.saturating_sub(age).max(stretch.start);
                    stretch.end = change;
                    owners.push((change..wait.end, words[word]));
                }
            }
            if time > part.end {
                break;
            }
        }
        owners.into_iter().map(|(stretch, owner)| (overlap(&stretch, part), owner)).collect()
    }

    /// The wakers during `part` of `wait`, each with the stretch that it ended.
    fn wakers(&self, lock: Lock, wait: &Range<u64>, part: &Range<u64>) -> Vec<(Range<u64>, u32)> {
        let Some(signs) = self.signs.get(&(lock.pid, lock.address)) else { return Vec::new() };
        let (mut wakers, mut start) = (Vec::new(), part.start);
        let later = signs.range(signs.partition_point(|&(time, _)| time <= part.start)..);
        for &(time, sign) in later.take_while(|&&(time, _)| time <= wait.end) {
            if let LockSign::Woke { tid, since } = sign
                && start < part.end
            {
                wakers.push((overlap(&(start.max(since)..time), part), tid));
                start = time;
            }
        }
        wakers
    }

    /// For `part` of a thread's `wait`. `is_watched` says whether a number is the id of a thread that could hold the lock.
    pub fn blame(&self, lock: Lock, wait: Range<u64>, part: Range<u64>, is_watched: impl Fn(u32) -> bool) -> Blame {
        let (mut blame, mut pending) = (Blame::default(), vec![(lock, wait, part)]);
        for _ in 0..MOST_STRETCHES {
            let Some((lock, wait, part)) = pending.pop() else { break };
            let mut owners = self.owners(lock, &wait, &part);
            if owners.is_empty() {
                owners.push((part, 0));
            }
            for (stretch, owner) in owners {
                let holders = match owner {
                    0 if lock.has_wakers => self.wakers(lock, &wait, &stretch),
                    0 => Vec::new(),
                    _ if is_watched(owner) || self.threads.contains_key(&owner) => vec![(stretch.clone(), owner)],
                    _ => continue,
                };
                let uncovered = length(&stretch) - holders.iter().map(|(held, _)| length(held)).sum::<u64>();
                let after_last = holders.last().map_or(0, |(held, _)| stretch.end.saturating_sub(held.end));
                blame.unsampled += match self.is_by_tracer && owner == 0 && lock.has_wakers {
                    true => after_last.min(uncovered).min(TRACED_WAKING_NS),
                    false => uncovered,
                };
                for (held, holder) in holders {
                    self.blame_thread(holder, held, lock, &mut blame, &mut pending);
                }
            }
        }
        blame
    }

    fn blame_thread(
        &self,
        holder: u32,
        held: Range<u64>,
        lock: Lock,
        blame: &mut Blame,
        pending: &mut Vec<(Lock, Range<u64>, Range<u64>)>,
    ) {
        let none = VecDeque::new();
        let doings = self.threads.get(&holder).unwrap_or(&none);
        let during = doings.range(doings.partition_point(|doing| doing.time.end < held.start)..);
        let (mut samples, mut rest) = (Vec::new(), length(&held));
        for Doing { time, stack, lock: awaited } in during.take_while(|doing| doing.time.start < held.end) {
            let waited = overlap(time, &held);
            rest -= length(&waited);
            match awaited {
                _ if time.is_empty() => samples.push(*stack),
                Some(awaited) if awaited.address == lock.address => blame.unsampled += length(&waited),
                // parking_lot gives each waiter a futex of its own, so the waker was in line for the same lock.
                Some(awaited) if awaited.owner_word.is_none() && lock.owner_word.is_none() => {
                    pending.push((*awaited, time.clone(), waited));
                }
                _ => *blame.stacks.entry(*stack).or_default() += length(&waited),
            }
        }
        let each = rest.checked_div(samples.len() as u64).unwrap_or(0);
        blame.unsampled += rest - each * samples.len() as u64;
        samples.into_iter().for_each(|stack| *blame.stacks.entry(stack).or_default() += each);
    }
}
