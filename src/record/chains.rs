//! Turns a stack that another tool walked into locations, and judges whether it is whole.

use super::process_code::ProcessCode;
use crate::profile::{CutReason, LocationId};
use crate::sampler::stream::{Callers, Chain};
use crate::unwind::{CallSite, Code, CodeAddress, Rule};

/// A C library without frame pointers ends a chain just beyond these, and nothing of the program's is missing then.
const FIRST_FUNCTIONS: [&str; 4] = ["main", "start_thread", "__libc_start_call_main", "__libc_start_main"];

/// Outermost first, and why they are cut if they are.
pub fn locations(chain: &Chain, code: &mut ProcessCode<'_>) -> (Vec<LocationId>, Option<CutReason>) {
    let mut sites = Vec::new();
    for &address in &chain.addresses {
        let is_return = !sites.is_empty() && chain.callers == Callers::ReturnAddresses;
        let Some(site) =
            code.frame(if is_return { CodeAddress::Return(address) } else { CodeAddress::Interrupted(address) })
        else {
            break;
        };
        // Where a register was no frame pointer, the rest is whatever it pointed at.
        let is_no_call = matches!(site.call, CallSite::NotACall | CallSite::FunctionStart);
        if is_return && is_no_call && !code.rule(site).is_signal_frame() && code.images.is_native(site) {
            break;
        }
        sites.push(site);
    }
    let mut locations: Vec<_> = sites.iter().rev().map(|site| site.location).collect();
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
