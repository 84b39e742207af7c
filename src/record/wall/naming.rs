//! Tells locks, conditions and joins apart, which are all one system call, by the symbols in a wait's stack.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Place;
use super::holders::Lock;
use crate::profile::LocationId;
use crate::profile::waits::{TELLING_FRAMES, WaitKind};
use crate::record::sites::Site;
use crate::sampler::stream::{Futex, Hint, Sample, Trap};

/// The set of traps that were asked for starts over at this size.
const MOST_ASKED: usize = 10_000;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Function {
    /// glibc's or musl's.
    Mutex,
    ReadWriteLock,
    /// The C library's `syscall`.
    AnyCall,
    Waits(WaitKind),
    Other,
}

impl Function {
    fn named(name: &str) -> Self {
        match WaitKind::of_function(name) {
            Some(WaitKind::Lock) if name.contains("pthread_rwlock_") => Self::ReadWriteLock,
            Some(WaitKind::Lock) if name.contains("pthread_mutex_") || name.ends_with("lll_lock_wait") => Self::Mutex,
            Some(kind) => Self::Waits(kind),
            None if name == "syscall" => Self::AnyCall,
            None => Self::Other,
        }
    }
}

#[derive(Default)]
pub struct WaitNamer {
    functions: FxHashMap<LocationId, Function>,
    asked: FxHashSet<(u32, Trap)>,
}

impl WaitNamer {
    /// The wait's place without its stack, and what to watch for its lock's holder. `sites` are innermost first.
    pub fn place(
        &mut self,
        sample: &Sample,
        sites: &[Site],
        mut symbol_at: impl FnMut(Site) -> Option<String>,
    ) -> (Place, Option<Hint>) {
        let wait = sample.wait.clone().unwrap_or_default();
        let place = Place { cpu: sample.cpu, kind: wait.kind, object: wait.object, ..Place::default() };
        let Some(Futex { address, may_have_owner }) = wait.futex else { return (place, None) };
        let function = |&site: &Site| {
            let named = || symbol_at(site).map_or(Function::Other, |name| Function::named(&name));
            *self.functions.entry(site.location).or_insert_with(named)
        };
        let functions: Vec<_> = sites.iter().take(TELLING_FRAMES).map(function).collect();
        let is_any_call = functions.first() == Some(&Function::AnyCall);
        let telling = functions.into_iter().find(|function| !matches!(function, Function::AnyCall | Function::Other));
        // In a read-write lock, the futex for changes of phase comes first, and that for further writers after it.
        let is_phase = address % 8 == 0;
        let (kind, owner_word, trap) = match telling {
            Some(Function::Mutex) => (WaitKind::Lock, Some(0), None),
            Some(Function::ReadWriteLock) if is_phase => (WaitKind::Lock, Some(2), Some(Trap::Write(address))),
            Some(Function::ReadWriteLock) => (WaitKind::Lock, Some(1), None),
            Some(Function::Waits(WaitKind::Lock)) => {
                (WaitKind::Lock, None, sample.user.as_ref().filter(|_| is_any_call).map(|user| Trap::Call(user.pc.0)))
            }
            _ if wait.kind == WaitKind::Lock => (WaitKind::Lock, Some(0), None),
            Some(Function::Waits(kind)) if wait.kind == WaitKind::Other => (kind, None, None),
            _ if wait.kind == WaitKind::Other && !is_any_call && !may_have_owner => (WaitKind::Condition, None, None),
            _ => (wait.kind, None, None),
        };
        if self.asked.len() > MOST_ASKED {
            self.asked.clear();
        }
        let hint = trap
            .filter(|&trap| self.asked.insert((sample.task.pid, trap)))
            .map(|trap| Hint::WatchWakers(sample.task, trap));
        let has_wakers = trap.is_some() || owner_word.is_none();
        let lock = (kind == WaitKind::Lock).then_some(Lock { pid: sample.task.pid, address, owner_word, has_wakers });
        (Place { kind, lock, ..place }, hint)
    }

    pub fn forget_process(&mut self, pid: u32) {
        self.asked.retain(|&(other, _)| other != pid);
    }
}
