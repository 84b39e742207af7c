//! Unwinds samples, on workers where every address is already known.
//!
//! Workers share the site table and only read it. A sample that meets a new address comes back
//! unfinished, and the pipeline's own thread unwinds it and adds to the table.

use std::sync::Arc;

use super::files::JitId;
use super::hints::Unwound;
use super::processes::AddressSpace;
use super::sites::{Site, SiteTable};
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Sample, Taken};
use crate::unwind::{self, CallSite, Code, CodeAddress, Inference, Place, Registers, Rule, Stack};

/// A sample, with its process as it was then.
pub struct Job {
    pub sample: Box<Sample>,
    pub time: u64,
    pub space: AddressSpace,
    pub jit: Option<JitId>,
    /// The user stack, innermost first, once it is unwound.
    pub stack: Option<(Vec<Site>, Unwound)>,
}

#[derive(Default)]
pub struct Batch {
    pub table: Option<Arc<SiteTable>>,
    pub jobs: Vec<Job>,
}

/// `None` if the sample has no user half.
pub fn unwind_sample(sample: &Sample, code: &mut impl Code<Frame = Site>) -> Option<(Vec<Site>, Unwound)> {
    let user = sample.user.as_ref()?;
    let abi = unwind::arch::abi(user.is_32_bit);
    let others = user.other_memory.iter().map(|(address, bytes)| (*address, bytes.as_slice()));
    let stack_pointer = user.registers[usize::from(abi.stack_pointer)];
    let copies: Vec<_> = [(stack_pointer, user.stack.as_slice())].into_iter().chain(others).collect();
    let (mut stack, mut registers) = (Stack::new(&copies), Registers::new(user.registers));
    stack.is_late = sample.taken == Taken::Precisely;
    if sample.taken == (Taken::Waiting { has_registers: false }) {
        registers = registers.keeping(1 << abi.stack_pointer);
    }
    let mut sites = Vec::with_capacity(32);
    let stop = unwind::unwind(abi, user.pc, registers, &stack, code, &mut sites);
    let copied = stack_pointer..stack_pointer.saturating_add(user.stack.len() as u64);
    Some((sites, Unwound { stop, copied, reads: stack.into_reads() }))
}

impl Batch {
    pub fn run(&mut self) {
        // Giving the table up lets the pipeline change it in place.
        let Some(table) = self.table.take() else { return };
        for job in &mut self.jobs {
            let mut code = KnownCode { table: &table, space: &job.space, has_missed: false };
            job.stack = unwind_sample(&job.sample, &mut code).filter(|_| !code.has_missed);
        }
    }
}

struct KnownCode<'a> {
    table: &'a SiteTable,
    space: &'a AddressSpace,
    has_missed: bool,
}

impl Code for KnownCode<'_> {
    type Frame = Site;

    fn original(&self, address: RuntimeAddress) -> Option<(RuntimeAddress, u64)> {
        self.space.origin(address).map(|(original, origin)| (original, origin.pushed.into()))
    }

    fn frame(&mut self, address: CodeAddress) -> Option<Site> {
        let address = address.instruction();
        self.space.find(address)?;
        let site = self.space.in_file(address).and_then(|place| self.table.site(place));
        self.known(site)
    }

    fn rule(&self, site: Site) -> &Rule {
        self.table.rule(site)
    }

    fn call_site(&self, site: Site) -> CallSite {
        site.call
    }

    fn inference(&mut self, place: Place<Site>) -> Arc<Inference> {
        self.known(self.table.inference(place.frame)).unwrap_or_default()
    }

    fn can_reach(&mut self, caller: Site, _: RuntimeAddress, callee: Place<Site>) -> bool {
        self.known(self.table.can_reach(caller, callee.frame)).unwrap_or(false)
    }
}

impl KnownCode<'_> {
    fn known<T>(&mut self, answer: Option<T>) -> Option<T> {
        self.has_missed |= answer.is_none();
        answer
    }
}
