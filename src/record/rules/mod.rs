//! Decides how to unwind from an address in one binary.

mod go;
mod text;

use std::ops::Range;
use std::sync::Arc;

use self::text::BinaryText;
use crate::address::LinkAddress;
use crate::symbolize::Binary;
use crate::unwind::{Analysis, CallSite, Entry, Inference, Recipe, Rule, Text, Trust, arch};

/// The loader's entry point is a few instructions with neither a size nor unwind data.
const LONGEST_ENTRY_STUB: u64 = 128;

pub struct Rules {
    text: BinaryText,
    analysis: Analysis,
}

pub struct Decision {
    pub rule: Rule,
    /// The last function with unwind data that starts at or before `named_at`.
    pub unwind_range: Option<Range<LinkAddress>>,
    /// The address to look up. A signal handler returns to its trampoline's first byte,
    /// and the instruction before that is someone else's.
    pub named_at: LinkAddress,
}

impl Rules {
    pub fn new(binary: Arc<Binary>) -> Self {
        let text = BinaryText::new(binary);
        Self { analysis: Analysis::new(text.abi), text }
    }

    pub fn binary(&self) -> &Arc<Binary> {
        &self.text.binary
    }

    /// `address` is inside the instruction, which is a call that hasn't returned if `is_in_call`.
    pub fn decide(&mut self, address: LinkAddress, is_in_call: bool) -> Decision {
        let next = LinkAddress(address.0.saturating_add(1));
        let trampoline = LinkAddress(address.0.saturating_sub(arch::SIGNAL_RETURN.len() as u64));
        let nearest = self.text.nearest_entry(address);
        let unwind_range = nearest.as_ref().map(|entry| entry.function.clone());
        let (rule, named_at) = match nearest.filter(|entry| entry.function.contains(&address)) {
            _ if self.is_entry_point(address, unwind_range.as_ref()) => (Rule::Outermost, address),
            // Some kernels' own description of it leaves registers out.
            Some(_) if self.binary().is_vdso() && self.is_signal_return(next) => (Rule::SignalReturn, next),
            Some(entry) if entry.rule.is_signal_frame() => (entry.rule, next),
            None if self.is_signal_return(next) => (Rule::SignalReturn, next),
            // The thread is in the trampoline's system call, which is its last instruction.
            None if !is_in_call && self.is_signal_return(trampoline) => (Rule::SignalReturn, trampoline),
            entry => match (go::rule(&self.text, address), entry) {
                (Some(rule), _) => (rule, address),
                (None, Some(entry)) => (self.checked(entry, address, is_in_call), address),
                (None, None) => (Rule::Unlisted, address),
            },
        };
        let range_at = |address| self.text.nearest_entry(address).map(|entry| entry.function);
        Decision { rule, unwind_range: if named_at == address { unwind_range } else { range_at(named_at) }, named_at }
    }

    /// The entry's rule, corrected where the instructions show it to be incomplete.
    fn checked(&mut self, entry: Entry, address: LinkAddress, is_in_call: bool) -> Rule {
        let Rule::Cfi(mut rule) = entry.rule else { return entry.rule };
        if entry.is_bare && !self.analysis.is_frameless(&self.text, entry.function.start.0..entry.function.end.0) {
            return Rule::Unlisted;
        }
        let below = rule.saved_below_stack_pointer(self.text.abi);
        if !is_in_call && !below.is_empty() && self.analysis.restores_any(&self.text, address.0, &below) {
            rule.use_red_zone();
        }
        Rule::Cfi(rule)
    }

    /// What stands before a return address.
    pub fn call_site(&self, LinkAddress(address): LinkAddress) -> CallSite {
        // Every new frame comes here. The bytes of an overwritten file do no harm if they only confirm a call.
        let start = LinkAddress(address.wrapping_sub(arch::LONGEST_CALL as u64));
        let before = self.binary().file.unchecked_bytes_at(start, arch::LONGEST_CALL as u64);
        let call = before.and_then(|before| Some(arch::call_site(&before.try_into().ok()?)));
        match call
            .filter(|&call| call != CallSite::NotACall)
            .unwrap_or_else(|| Analysis::call_site(&self.text, address))
        {
            CallSite::NotACall if self.text.last_start(address) == Some(address) => CallSite::FunctionStart,
            site => site,
        }
    }

    pub fn infer(&mut self, address: LinkAddress, is_in_call: bool) -> Inference {
        let mut inference = self.analysis.infer(&self.text, address.0.wrapping_add(is_in_call.into()), is_in_call);
        // POWER's calling convention demands the back chain of every function that makes a call.
        if self.text.abi.has_back_chain && is_in_call {
            inference.recipes.splice(..0, Recipe::frame_record(self.text.abi, Trust::Certain));
        }
        inference
    }

    /// Whether a call to `entry` can get to `address`, which is `None` if it is in another module.
    pub fn can_reach(&mut self, entry: LinkAddress, address: Option<LinkAddress>) -> bool {
        self.analysis.can_reach(&self.text, entry.0, address.map(|address| address.0))
    }

    fn is_entry_point(&mut self, address: LinkAddress, nearest: Option<&Range<LinkAddress>>) -> bool {
        let (binary, entry) = (&self.text.binary, self.text.binary.file.entry);
        // Some linkers give a library the start of its code as its entry.
        if address.0.wrapping_sub(entry.0) >= LONGEST_ENTRY_STUB
            || !binary.file.is_executable() && !binary.file.is_loader()
        {
            return false;
        }
        if let Some(function) = nearest.filter(|function| function.end > entry) {
            return function.start == entry && function.contains(&address);
        }
        match binary.symbols().containing(address) {
            Some(symbol) => !symbol.is_sized || symbol.addresses.start == entry,
            None => self.analysis.last_start(&self.text, address.0) <= Some(entry.0),
        }
    }

    fn is_signal_return(&self, address: LinkAddress) -> bool {
        self.text.read(address.0, arch::SIGNAL_RETURN.len()) == arch::SIGNAL_RETURN
    }
}
