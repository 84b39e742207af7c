//! Unwinds samples, on workers where every address is already known.
//!
//! Workers share the site table and only read it. A sample that meets a new address comes back
//! unfinished, and the pipeline's own thread unwinds it and adds to the table.

use std::sync::Arc;

use super::code::{Site, SiteTable};
use super::files::JitId;
use super::hints::Unwound;
use super::processes::AddressSpace;
use crate::address::RuntimeAddress;
use crate::sampler::stream::{Sample, Taken};
use crate::unwind::{self, CallSite, Code, CodeAddress, Registers, Rule, Stack};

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
    let (other_address, other) = user.other_stack.as_ref().map_or((0, &[][..]), |(address, stack)| (*address, stack));
    let copies = [(user.registers[usize::from(abi.stack_pointer)], user.stack.as_slice()), (other_address, other)];
    let (stack, mut registers) = (Stack::new(&copies), Registers::new(user.registers));
    if sample.taken == (Taken::Waiting { has_registers: false }) {
        registers = registers.keeping(1 << abi.stack_pointer);
    }
    let mut sites = Vec::with_capacity(32);
    let stop = unwind::unwind(abi, user.pc, registers, &stack, code, &mut sites);
    let is_certain = sites.last().is_some_and(|&site| !matches!(code.rule(site), Rule::Unlisted(_)));
    Some((sites, Unwound { stop, is_certain, reach: stack.reach(), from_huge_frame: stack.reads_from_huge_frame() }))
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

    fn frame(&mut self, address: CodeAddress) -> Option<Site> {
        let address = address.instruction();
        let region = self.space.find(address)?;
        let site = region.image.and_then(|image| self.table.site(image, region.file_offset(address)));
        self.has_missed |= site.is_none();
        site
    }

    fn rule(&self, site: Site) -> &Rule {
        self.table.rule(site)
    }

    fn call_site(&mut self, _: RuntimeAddress) -> CallSite {
        self.has_missed = true;
        CallSite::NotACall
    }
}
