//! Finds where assembly functions without a size end, and drops the labels inside functions.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::list::{Entry, Role, SymbolList};
use crate::address::LinkAddress;
use crate::symbolize::elf::ElfFile;
use crate::symbolize::elf::arch::branches::{self, Kind};

/// A local label is used only by its own source file, whose code is taken to be this near.
const REACH: u64 = 128 << 10;
const FUNCTION_ALIGNMENT: u64 = 16;
/// Only a hostile file has more names for one function.
const MOST_ALIASES: usize = 16;

/// A local label that follows a function without a size.
#[derive(Default)]
struct Label {
    /// From that function's start to the next symbol that is surely a function.
    region: Range<u64>,
    /// It is called, or jumped to from outside its region.
    is_entered: bool,
    is_jumped_to: bool,
    follows_return: bool,
}

impl SymbolList {
    /// Drops the labels that are inside functions, and ends each other label at the next symbol.
    pub(super) fn bound_labels(&mut self) {
        let mut covered = LinkAddress(0)..LinkAddress(0);
        self.entries.retain(|symbol| {
            if symbol.is_sized && symbol.addresses.end > covered.end {
                covered = symbol.addresses.clone();
            }
            symbol.is_sized || symbol.addresses.start == covered.start || symbol.addresses.start >= covered.end
        });
        let (mut current, mut next) = (LinkAddress(u64::MAX), LinkAddress(u64::MAX));
        for symbol in self.entries.iter_mut().rev() {
            if symbol.addresses.start != current {
                (next, current) = (current, symbol.addresses.start);
            }
            if !symbol.is_sized {
                symbol.addresses.end = symbol.addresses.end.min(next);
            }
        }
    }

    /// Drops nasm's `sum.loop` after `sum`. The symbols must be sorted.
    pub(super) fn drop_dotted_labels(&mut self) {
        let mut owners: Vec<(LinkAddress, &[u8])> = Vec::new();
        self.entries.retain(|symbol| {
            let name = symbol.name.bytes_in(&self.text);
            let is_owner =
                |&(_, owner): &(_, &[u8])| name.strip_prefix(owner).is_some_and(|rest| rest.starts_with(b"."));
            if !symbol.is_sized && owners.iter().take(MOST_ALIASES).any(is_owner) {
                return false;
            }
            if owners.last().is_some_and(|(start, _)| *start != symbol.addresses.start) {
                owners.clear();
            }
            if !symbol.is_sized {
                owners.push((symbol.addresses.start, name));
            }
            true
        });
    }

    /// Drops the local labels that the code uses as places in a function. Those that it calls are functions.
    /// If `file` has only debug info, they wait for the next.
    pub(super) fn drop_inner_labels(&mut self, file: &ElfFile) {
        let is_unjudged = |symbol: &Entry| symbol.role == Role::UnjudgedLabel;
        let has_code =
            || file.sections.iter().any(|section| section.is_code && section.kind != object::elf::SHT_NOBITS);
        if !self.entries.iter().any(is_unjudged) || !has_code() {
            return;
        }
        self.sort();
        self.drop_dotted_labels();
        let mut labels = self.doubtful_labels();
        for window in windows(&labels, file) {
            let code = file.bytes_at(LinkAddress(window.start), window.end - window.start).unwrap_or_default();
            note_uses(file, &code, window.start, &mut labels);
        }
        // A label that nothing names may be called through a pointer.
        let is_function = |start: u64, label: &Label| {
            label.is_entered
                || !label.is_jumped_to && (label.follows_return || start.is_multiple_of(FUNCTION_ALIGNMENT))
        };
        self.entries.retain_mut(|symbol| {
            let start = symbol.addresses.start.0;
            if !is_unjudged(symbol) {
                return true;
            }
            symbol.role = Role::Function;
            labels.get(&start).is_none_or(|label| is_function(start, label))
        });
    }

    /// The unjudged labels that may be inside the function before them, by their addresses.
    fn doubtful_labels(&self) -> FxHashMap<u64, Label> {
        let groups = self.entries.chunk_by(|a, b| a.addresses.start == b.addresses.start);
        let (mut labels, mut pending) = (FxHashMap::default(), Vec::new());
        let mut close = |region: Range<u64>, pending: &mut Vec<u64>| {
            labels.extend(pending.drain(..).map(|start| (start, Label { region: region.clone(), ..Label::default() })));
        };
        // So far, a symbol without a size ends where its section does.
        let (mut owner, mut is_sized) = (0..0, false);
        for group in groups {
            let Range { start: LinkAddress(start), end: LinkAddress(end) } = group[0].addresses;
            if owner.contains(&start) && group.iter().all(|symbol| symbol.role == Role::UnjudgedLabel) {
                pending.extend((!is_sized).then_some(start));
            } else {
                close(owner.start..owner.end.min(start), &mut pending);
                (owner, is_sized) = (start..end, group[0].is_sized);
            }
        }
        close(owner, &mut pending);
        labels
    }
}

/// The stretches of code that can use the labels. They don't overlap, so no code is read twice.
fn windows(labels: &FxHashMap<u64, Label>, file: &ElfFile) -> Vec<Range<u64>> {
    let mut starts: Vec<_> = labels.keys().copied().collect();
    starts.sort_unstable();
    let mut windows: Vec<Range<u64>> = Vec::new();
    for start in starts {
        let section = file.section_start(LinkAddress(start)).0;
        // Instructions of a fixed size must be read in step.
        let near = (start.saturating_sub(REACH) & !3).max(section)..start.saturating_add(REACH);
        match windows.last_mut() {
            Some(last) if last.end >= near.start => last.end = near.end,
            _ => windows.push(near),
        }
    }
    windows
}

fn note_uses(file: &ElfFile, code: &[u8], start: u64, labels: &mut FxHashMap<u64, Label>) {
    branches::scan(file, code, start, |from, kind, to| {
        let Some(label) = labels.get_mut(&to) else { return };
        match kind {
            Kind::Return => label.follows_return = true,
            Kind::Jump | Kind::ShortJump if label.region.contains(&from) => label.is_jumped_to = true,
            Kind::Call | Kind::Jump => label.is_entered = true,
            Kind::ShortJump => {}
        }
    });
}
