//! Which generated function was at an address at a given time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use super::JitUpdate;
use crate::address::RuntimeAddress;

#[derive(Clone)]
struct Piece {
    end: RuntimeAddress,
    name: Arc<str>,
    appeared: Range<u64>,
    /// What was here before, unless several things came and went between the two looks.
    before: Before,
}

#[derive(Clone)]
enum Before {
    Nothing,
    Named(Arc<str>, u64),
    Unclear,
}

/// Which function an address belongs to, over time.
#[derive(Default)]
pub struct JitSymbols {
    pieces: BTreeMap<RuntimeAddress, Piece>,
}

impl JitSymbols {
    pub fn apply(&mut self, update: JitUpdate) {
        for (range, name) in update.functions {
            self.split_at(range.start);
            self.split_at(range.end);
            let old: Vec<_> = self.pieces.extract_if(range.clone(), |_, _| true).collect();
            let piece = |end, before| Piece { end, name: name.clone(), appeared: update.appeared.clone(), before };
            let mut next = range.start;
            for (start, old) in old {
                if next < start {
                    self.pieces.insert(next, piece(start, Before::Nothing));
                }
                next = old.end;
                let replacement = match &old {
                    old if old.name == name => old.clone(),
                    old if old.appeared == update.appeared => piece(old.end, Before::Unclear),
                    old if matches!(old.before, Before::Nothing) => piece(old.end, Before::Named(old.name.clone(), 0)),
                    old => piece(old.end, Before::Named(old.name.clone(), old.appeared.end)),
                };
                self.pieces.insert(start, replacement);
            }
            if next < range.end {
                self.pieces.insert(next, piece(range.end, Before::Nothing));
            }
        }
    }

    fn split_at(&mut self, address: RuntimeAddress) {
        if let Some((_, piece)) = self.pieces.range_mut(..address).next_back().filter(|(_, piece)| piece.end > address)
        {
            let rest = piece.clone();
            piece.end = address;
            self.pieces.insert(address, rest);
        }
    }

    pub fn lists(&self, address: RuntimeAddress) -> bool {
        self.piece(address).is_some()
    }

    /// `None` also when the address was being reused just then. The first function listed at an
    /// address holds from the start, since many JITs buffer their map or write it at exit.
    pub fn name(&self, address: RuntimeAddress, time: u64) -> Option<&Arc<str>> {
        let piece = self.piece(address)?;
        match &piece.before {
            Before::Nothing => Some(&piece.name),
            _ if time >= piece.appeared.end => Some(&piece.name),
            Before::Named(name, since) if (*since..piece.appeared.start).contains(&time) => Some(name),
            _ => None,
        }
    }

    fn piece(&self, address: RuntimeAddress) -> Option<&Piece> {
        self.pieces.range(..=address).next_back().map(|(_, piece)| piece).filter(|piece| address < piece.end)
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
