//! Go's frames. Its function table has their sizes, but doesn't say which functions begin a stack or change stacks.

use super::text::BinaryText;
use crate::address::LinkAddress;
use crate::unwind::{CfiRule, Rule};

/// `None` if the address isn't in Go code.
pub fn rule(text: &BinaryText, address: LinkAddress) -> Option<Rule> {
    let function = text.binary.go_table()?.function(address)?;
    let frame_bytes = function.frame_bytes?;
    let ordinary = |was_injected| Some(Rule::Cfi(Box::new(CfiRule::of_go_frame(text.abi, frame_bytes, was_injected)?)));
    match function.name.strip_prefix("runtime.").unwrap_or_default().trim_end_matches(".abi0") {
        // `mcall` starts the scheduler afresh on the system stack.
        "goexit" | "mstart" | "rt0_go" | "mcall" => Some(Rule::Outermost),
        "systemstack" | "asmcgocall" | "nanotime1" | "walltime" | "vgetrandom1" => {
            Some(Rule::StackSwitch { has_frame: frame_bytes > 0 })
        }
        "morestack" | "gogo" | "cgocallback" | "clone" | "switchToCrashStack0" => Some(Rule::Opaque),
        "asyncPreempt" => ordinary(cfg!(target_arch = "x86_64")),
        _ => ordinary(false),
    }
}
