//! Which generated function was at an address at a given time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::JitUpdate;
use crate::address::RuntimeAddress;

#[derive(Clone)]
struct Span {
    end: RuntimeAddress,
    name: Arc<str>,
    appeared: Range<u64>,
    /// The function that was at this address earlier.
    previous: Previous,
}

#[derive(Clone)]
enum Previous {
    Nothing,
    /// Its name, and the time from which that is certain.
    Named(Arc<str>, u64),
    /// Several functions were listed here between two reads, so their times are unknown.
    Unclear,
}

/// Which function an address belongs to, over time.
#[derive(Default)]
pub struct JitSymbols {
    spans: BTreeMap<RuntimeAddress, Span>,
}

impl JitSymbols {
    pub fn apply(&mut self, update: JitUpdate) {
        for (range, name) in update.functions {
            self.split_at(range.start);
            self.split_at(range.end);
            let old: Vec<_> = self.spans.extract_if(range.clone(), |_, _| true).collect();
            let span = |end, previous| Span { end, name: name.clone(), appeared: update.appeared.clone(), previous };
            let mut next = range.start;
            for (start, old) in old {
                if next < start {
                    self.spans.insert(next, span(start, Previous::Nothing));
                }
                next = old.end;
                let replacement = match &old {
                    old if old.name == name => old.clone(),
                    old if old.appeared == update.appeared => span(old.end, Previous::Unclear),
                    old if matches!(old.previous, Previous::Nothing) => {
                        span(old.end, Previous::Named(old.name.clone(), 0))
                    }
                    old => span(old.end, Previous::Named(old.name.clone(), old.appeared.end)),
                };
                self.spans.insert(start, replacement);
            }
            if next < range.end {
                self.spans.insert(next, span(range.end, Previous::Nothing));
            }
        }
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
    pub fn name(&self, address: RuntimeAddress, time: u64) -> Option<&Arc<str>> {
        let span = self.span(address)?;
        match &span.previous {
            Previous::Nothing => Some(&span.name),
            _ if time >= span.appeared.end => Some(&span.name),
            Previous::Named(name, since) if (*since..span.appeared.start).contains(&time) => Some(name),
            _ => None,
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
        JitUpdate { appeared, functions, warning: None }
    }

    #[test]
    fn a_reused_address_has_the_name_of_its_time() {
        let mut symbols = JitSymbols::default();
        symbols.apply(update(10..20, "1000 100 old\n"));
        symbols.apply(update(50..60, "0x1080 0x100 new name\r\n"));
        let name = |address, time| symbols.name(RuntimeAddress(address), time).map(|name| &**name);
        assert_eq!([5, 49, 55, 60].map(|time| name(0x1090, time)), [Some("old"), Some("old"), None, Some("new name")]);
        assert_eq!([name(0x1000, 70), name(0x117f, 70), name(0x1180, 70)], [Some("old"), Some("new name"), None]);
    }

    #[test]
    fn two_owners_listed_at_once_name_no_earlier_sample() {
        let mut symbols = JitSymbols::default();
        symbols.apply(update(50..60, "1000 100 first\n1000 100 second\n"));
        assert_eq!(symbols.name(RuntimeAddress(0x1000), 30), None);
    }
}
