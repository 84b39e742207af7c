//! Turns a stack that another tool walked into locations, and judges whether it is whole.

use super::process_code::ProcessCode;
use crate::address::RuntimeAddress;
use crate::profile::{CutReason, LocationId, ModuleKind};
use crate::sampler::stream::{Callers, Chain};
use crate::unwind::{CallSite, Code, CodeAddress, Place, Rule};

/// A C library without frame pointers ends a chain just beyond these, and nothing of the program's is missing then.
const FIRST_FUNCTIONS: [&str; 4] = ["main", "start_thread", "__libc_start_call_main", "__libc_start_main"];

/// Outermost first, and why they are cut if they are.
pub fn locations(chain: &Chain, code: &mut ProcessCode<'_>) -> (Vec<LocationId>, Option<CutReason>) {
    let (mut sites, mut locations, mut callee) = (Vec::new(), Vec::new(), None);
    for &runtime in &chain.addresses {
        let is_return = callee.is_some() && chain.callers == Callers::ReturnAddresses;
        let address = if is_return { CodeAddress::Return(runtime) } else { CodeAddress::Interrupted(runtime) };
        let Some(site) = code.frame(address) else { break };
        match (site.call, callee.filter(|_| is_return && code.images.is_native(site))) {
            // Where a register was no frame pointer, the rest is whatever it pointed at.
            (CallSite::NotACall | CallSite::FunctionStart, Some(_)) if !code.rule(site).is_signal_frame() => break,
            (CallSite::Direct(distance), Some(callee))
                if !code.can_reach(site, RuntimeAddress(runtime.0.wrapping_add_signed(distance.into())), callee) =>
            {
                locations.push(code.builder.pseudo_location("[skipped]", ModuleKind::Unknown));
            }
            _ => {}
        }
        callee = Some(Place { address, frame: site });
        sites.push(site);
        locations.push(site.location);
    }
    locations.reverse();
    if let Some(&first) = chain.addresses.first().filter(|_| sites.is_empty()) {
        locations.push(code.images.unmapped_location(first, code.builder));
    }
    let is_first =
        |&site| matches!(code.rule(site), Rule::Outermost) || code.images.is_in_any_of(site, &FIRST_FUNCTIONS);
    let reason = match chain.callers {
        Callers::NotRecorded => Some(CutReason::NotRecorded),
        // A kernel thread has no user half.
        _ if chain.addresses.is_empty() || sites.iter().rev().take(2).any(is_first) => None,
        _ => Some(CutReason::ChainEnded),
    };
    (locations, reason)
}
