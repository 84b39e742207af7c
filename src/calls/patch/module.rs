//! A module that is ready to be patched, and one that a process has loaded.

use std::ops::Range;
use std::sync::{Arc, Mutex, PoisonError};

use rustc_hash::{FxHashMap, FxHashSet};

use super::arch::Plan;
use super::code::Code;
use super::plan::{Counter, Goal, Patch};
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Origin, PatchedModule};

/// What the calls that enter an extent are reported as.
#[derive(Clone, Copy)]
pub struct Callee {
    /// From the first event of calls.
    pub event: usize,
    pub address: u64,
}

pub struct Prepared {
    pub code: Code,
    pub plan: Plan,
    /// For each extent whose count is whole: the index of its counter, and what that counts.
    pub counted: FxHashMap<usize, (u32, Callee)>,
    /// The extents that should be counted, and aren't.
    pub uncounted: Vec<usize>,
    /// The last that was asked for, since each process of a program asks for the same.
    latest: Mutex<Option<Arc<Placed>>>,
}

/// A patch for stubs at one place.
pub struct Placed {
    pub stubs_at: u64,
    pub first_id: u32,
    pub stubs: Vec<u8>,
    pub edits: Vec<(u64, Vec<u8>)>,
    origins: Arc<[Origin]>,
}

impl Prepared {
    pub fn new(code: Code, goal: &Goal, callee: impl Fn(&Code, usize) -> Callee) -> Result<Self, &'static str> {
        let plan = Plan::new(&code, goal)?;
        let entry = |(counter, index): (&Counter, u32)| match *counter {
            Counter::Entry(extent) => Some((extent, (index, callee(&code, extent)))),
            Counter::Tail { .. } => None,
        };
        let mut counted: FxHashMap<_, _> = plan.counters.iter().zip(0..).filter_map(entry).collect();
        // A function's count is the sum of its clones', so it needs them all.
        let unpatched = goal.functions.iter().filter(|extent| !counted.contains_key(extent));
        let partial: FxHashSet<_> = unpatched.map(|&extent| code.extents[extent].family).collect();
        counted.retain(|&extent, _| !partial.contains(&code.extents[extent].family));
        let uncounted = goal.functions.iter().copied().filter(|extent| !counted.contains_key(extent)).collect();
        Ok(Self { code, plan, counted, uncounted, latest: Mutex::default() })
    }

    /// `None` if the stubs would be out of reach there.
    pub fn placed(&self, stubs_at: u64, first_id: u32) -> Option<Arc<Placed>> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.as_ref().is_none_or(|latest| (latest.stubs_at, latest.first_id) != (stubs_at, first_id)) {
            let Patch { stubs, mut edits, mut origins } = self.plan.patch(&self.code, stubs_at, first_id)?;
            edits.sort_by_key(|(address, _)| *address);
            origins.sort_by_key(|origin| origin.start.cast_signed());
            *latest = Some(Arc::new(Placed { stubs_at, first_id, stubs, edits, origins: origins.into() }));
        }
        latest.clone()
    }
}

#[derive(Clone)]
pub struct Loaded {
    pub prepared: Arc<Prepared>,
    pub placed: Arc<Placed>,
    /// What is added to a link address.
    pub bias: u64,
    /// Its stubs stay after it is unloaded, for when it comes back to the same place.
    pub is_mapped: bool,
}

impl Loaded {
    pub fn code(&self) -> Range<u64> {
        let Range { start, end } = self.prepared.code.addresses;
        start.wrapping_add(self.bias)..end.wrapping_add(self.bias)
    }

    pub fn ids(&self) -> Range<u32> {
        self.placed.first_id..self.placed.first_id + self.prepared.plan.counters.len() as u32
    }

    pub fn description(&self, program: u32) -> PatchedModule {
        let (code, stubs) = (self.code(), self.placed.stubs_at.wrapping_add(self.bias));
        PatchedModule {
            program,
            code: RuntimeAddress(code.start)..RuntimeAddress(code.end),
            stubs: RuntimeAddress(stubs)..RuntimeAddress(stubs + self.placed.stubs.len() as u64),
            bias: self.bias,
            origins: if self.is_mapped { self.placed.origins.clone() } else { Arc::default() },
        }
    }
}
