//! Tells an idle CPU from one whose idle task has been interrupted to do work.

use rustc_hash::FxHashMap;

use crate::address::RuntimeAddress;
use crate::sampler::stream::Sample;
use crate::symbolize::KernelSymbols;

#[derive(Default)]
pub struct Idle {
    is_work: FxHashMap<RuntimeAddress, bool>,
}

impl Idle {
    pub fn is_idle(&mut self, sample: &Sample) -> bool {
        let mut is_work = |address: &RuntimeAddress| {
            *self.is_work.entry(*address).or_insert_with(|| {
                let function = KernelSymbols::covering(address.0).function(address.0);
                // Tasks of another PID namespace also have id 0, but they aren't started this way.
                function.is_some_and(|function| {
                    ["softirq", "handle_irq", "ret_from_fork"].iter().any(|part| function.name.contains(part))
                })
            })
        };
        sample.task.pid == 0 && sample.user.is_none() && !sample.kernel.iter().any(&mut is_work)
    }
}
