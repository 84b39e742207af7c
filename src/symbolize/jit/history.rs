//! Which generated function was at an address at a given time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::{JitFunction, JitUpdate};
use crate::address::RuntimeAddress;

/// A list that is written late may have several functions for an address before the first is looked up.
const MOST_EARLIER_FUNCTIONS: u32 = 8;

#[derive(Clone)]
struct Span {
    end: RuntimeAddress,
    function: Arc<JitFunction>,
    appeared: Range<u64>,
    /// The function that was at this address earlier.
    previous: Previous,
}

#[derive(Clone)]
enum Previous {
    Nothing,
    Span(Arc<Span>),
    /// Several functions were listed here between two reads, so their times are unknown. Or they are too long ago.
    Unclear,
}

impl Span {
    /// With at most `depth` earlier functions.
    fn shortened(&self, depth: u32) -> Self {
        let previous = match &self.previous {
            Previous::Span(_) if depth == 0 => Previous::Unclear,
            Previous::Span(earlier) => Previous::Span(Arc::new(earlier.shortened(depth - 1))),
            other => other.clone(),
        };
        Self { previous, ..self.clone() }
    }
}

/// Which function an address belongs to, over time.
#[derive(Default)]
pub struct JitSymbols {
    spans: BTreeMap<RuntimeAddress, Span>,
    latest_time: u64,
}

impl JitSymbols {
    pub fn apply(&mut self, update: JitUpdate) {
        for function in update.functions {
            // A time from another clock than the samples' would lie outside these bounds.
            let time = function.time.filter(|time| (update.started..=update.appeared.end).contains(time));
            self.latest_time = self.latest_time.max(time.unwrap_or(0));
            self.add(&function, time.map_or(update.appeared.clone(), |time| time..time));
        }
    }

    fn add(&mut self, function: &Arc<JitFunction>, appeared: Range<u64>) {
        let range = &function.range;
        self.split_at(range.start);
        self.split_at(range.end);
        let old: Vec<_> = self.spans.extract_if(range.clone(), |_, _| true).collect();
        let span = |end, previous| Span { end, function: function.clone(), appeared: appeared.clone(), previous };
        let mut next = range.start;
        for (start, old) in old {
            if next < start {
                self.spans.insert(next, span(start, Previous::Nothing));
            }
            next = old.end;
            let has_code = |function: &JitFunction| !function.opening.is_empty();
            let is_in_both_lists = old.function.range == *range && has_code(&old.function) != has_code(function);
            let replacement = match old {
                old if is_in_both_lists && has_code(function) => Span { function: function.clone(), ..old },
                old if is_in_both_lists || old.function.name == function.name && !has_code(function) => old,
                old if old.appeared == appeared => span(old.end, Previous::Unclear),
                old => span(old.end, Previous::Span(Arc::new(old.shortened(MOST_EARLIER_FUNCTIONS)))),
            };
            self.spans.insert(start, replacement);
        }
        if next < range.end {
            self.spans.insert(next, span(range.end, Previous::Nothing));
        }
    }

    /// The time of the last function that has one.
    pub fn latest_time(&self) -> u64 {
        self.latest_time
    }

    fn split_at(&mut self, address: RuntimeAddress) {
        if let Some((_, span)) = self.spans.range_mut(..address).next_back().filter(|(_, span)| span.end > address) {
            let rest = span.clone();
            span.end = address;
            self.spans.insert(address, rest);
        }
    }

    pub fn lists(&self, address: RuntimeAddress) -> bool {
        self.span(address).is_some()
    }

    /// `None` also if the address was being reused around `time`. The first function listed at an
    /// address counts from time 0, since many JITs buffer their map or write it at exit.
    pub fn function(&self, address: RuntimeAddress, time: u64) -> Option<&Arc<JitFunction>> {
        let mut span = self.span(address)?;
        loop {
            span = match &span.previous {
                Previous::Nothing => return Some(&span.function),
                _ if time >= span.appeared.end => return Some(&span.function),
                Previous::Span(earlier) if time < span.appeared.start => earlier,
                _ => return None,
            };
        }
    }

    fn span(&self, address: RuntimeAddress) -> Option<&Span> {
        self.spans.range(..=address).next_back().map(|(_, span)| span).filter(|span| address < span.end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn update(appeared: Range<u64>, text: &str) -> JitUpdate {
        let functions = super::super::perf_map::complete_lines(&mut Vec::new(), text.as_bytes());
        JitUpdate { started: 0, appeared, functions, warning: None }
    }

    #[test]
    fn a_reused_address_has_the_name_of_its_time() {
        let mut symbols = JitSymbols::default();
        symbols.apply(update(10..20, "1000 100 old\n"));
        symbols.apply(update(50..60, "0x1080 0x100 new name\r\n"));
        let name = |address, time| symbols.function(RuntimeAddress(address), time).map(|function| &*function.name);
        assert_eq!([5, 49, 55, 60].map(|time| name(0x1090, time)), [Some("old"), Some("old"), None, Some("new name")]);
        assert_eq!([name(0x1000, 70), name(0x117f, 70), name(0x1180, 70)], [Some("old"), Some("new name"), None]);
    }

    #[test]
    fn two_owners_listed_at_once_name_no_earlier_sample() {
        let mut symbols = JitSymbols::default();
        symbols.apply(update(50..60, "1000 100 first\n1000 100 second\n"));
        assert_eq!(symbols.function(RuntimeAddress(0x1000), 30), None);
    }
}
