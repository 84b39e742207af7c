//! Finds out whether code without a file of its own is a file's code after all: moved onto other pages, or unpacked.
//!
//! A mapping is reported before it is filled, so it is looked at again as the process's samples come by.

mod history;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::history::History;
use super::files::{Backing, Item};
use crate::sampler::stream::{Mapping, Sample, now};
use crate::symbolize::{Binary, Locator, Placement};

const NEVER_COPIES: [&str; 4] = ["[stack]", "[uprobes]", "[vdso]", "[vsyscall]"];
const MOST_SUSPECTS: usize = 64;
/// Filling a mapping is taken to be over this long after it was made, even if no sample has been in it.
const FILLING_NS: u64 = 1_000_000_000;
/// A JIT maps code all the time, so beyond a first allowance, looking may use one part in this many of the time.
const TIME_SHARE: u64 = 100;
const ALLOWANCE_NS: u64 = 50_000_000;

/// A mapping whose content is still in question.
#[derive(Clone)]
struct Suspect {
    mapping: Mapping,
    /// What the mapping was taken for, if it begins with a copy of an ELF header.
    partial: Option<Arc<Binary>>,
    mapped_at: u64,
    /// The time of the record that caused the last look.
    looked_at: Option<u64>,
}

#[derive(Clone, Default)]
struct Process {
    history: History,
    suspects: Vec<Suspect>,
    /// When the time that was spent on looking will have been earned.
    paid_until: u64,
}

#[derive(Default)]
pub struct Fileless(FxHashMap<u32, Process>);

impl Fileless {
    pub fn fork(&mut self, child: u32, parent: u32) {
        if let Some(process) = self.0.get(&parent).filter(|_| child != parent).cloned() {
            self.0.insert(child, Process { paid_until: 0, ..process });
        }
    }

    pub fn forget(&mut self, pid: u32) {
        self.0.remove(&pid);
    }

    /// Gives what is to follow the mapping's own item.
    pub fn mapped(&mut self, mapping: &Mapping, backing: &Backing, time: u64, locator: &mut Locator) -> Vec<Item> {
        let process = self.0.entry(mapping.task.pid).or_default();
        process.suspects = process.suspects.drain(..).flat_map(|suspect| suspect.without(mapping)).collect();
        let partial = match backing {
            Backing::Binary(binary) if process.history.is_stand_in(binary, mapping) => Some(binary.clone()),
            Backing::Binary(binary) => {
                // Segments with code come first.
                if let Some(placement) = Placement::all_with(binary, mapping).next() {
                    process.history.place(placement);
                }
                return Vec::new();
            }
            _ if NEVER_COPIES.iter().any(|name| mapping.path.as_os_str() == *name) => return Vec::new(),
            _ => None,
        };
        let mut items = Vec::new();
        let suspect = Suspect { mapping: mapping.clone(), partial, mapped_at: time, looked_at: None };
        process.suspects.drain(..process.suspects.len().saturating_sub(MOST_SUSPECTS));
        if process.may_look() {
            let started = now();
            process.look(suspect, false, time, locator, &mut items);
            process.pay(started);
        } else {
            process.suspects.push(suspect);
        }
        items
    }

    /// Gives what must come before the sample.
    pub fn sampled(&mut self, sample: &Sample, time: u64, locator: &mut Locator) -> Vec<Item> {
        let mut items = Vec::new();
        let process = self.0.get_mut(&sample.task.pid);
        let Some(process) = process.filter(|process| !process.suspects.is_empty() && process.may_look()) else {
            return items;
        };
        for mut suspect in std::mem::take(&mut process.suspects) {
            let is_running = sample.user.as_ref().is_some_and(|user| suspect.mapping.range.contains(&user.pc));
            let is_filled = is_running || time > suspect.mapped_at + FILLING_NS;
            // The first sample gets a look, and then the waits double.
            let is_due = suspect.looked_at.is_none_or(|last| time + suspect.mapped_at > 2 * last);
            if (is_filled || is_due) && process.may_look() {
                let started = now();
                suspect.mapping.task = sample.task;
                process.look_again(suspect, is_filled, time, locator, &mut items);
                process.pay(started);
            } else {
                process.suspects.push(suspect);
            }
        }
        items
    }
}

impl Suspect {
    /// What is left of it on each side of `other`.
    fn without(self, other: &Mapping) -> impl Iterator<Item = Self> + use<> {
        let (own, other) = (&self.mapping.range, &other.range);
        let sides = [own.start..own.end.min(other.start), own.start.max(other.end)..own.end];
        sides
            .into_iter()
            .filter(|side| !side.is_empty())
            .map(move |side| Self { mapping: self.mapping.part(side), ..self.clone() })
    }
}

impl Process {
    fn may_look(&self) -> bool {
        self.paid_until <= now() + ALLOWANCE_NS * TIME_SHARE
    }

    /// One long comparison doesn't use up the allowance.
    fn pay(&mut self, started: u64) {
        self.paid_until = self.paid_until.max(started) + (now() - started).min(ALLOWANCE_NS / 8) * TIME_SHARE;
    }

    /// Keeps the parts that are still in question. After a look at a filled mapping, there are none.
    fn look(&mut self, suspect: Suspect, is_filled: bool, time: u64, locator: &mut Locator, items: &mut Vec<Item>) {
        let found = self.history.identify(&suspect, is_filled, locator).unwrap_or_else(|note| {
            items.extend(is_filled.then_some(Item::Note(note)));
            Vec::new()
        });
        let mut left = if is_filled { Vec::new() } else { vec![Suspect { looked_at: Some(time), ..suspect }] };
        for (mapping, binary) in found {
            left = left.into_iter().flat_map(|suspect| suspect.without(&mapping)).take(MOST_SUSPECTS / 4).collect();
            items.push(Item::Mapped(Box::new(mapping), Backing::Binary(binary)));
        }
        self.suspects.extend(left);
    }

    fn look_again(
        &mut self,
        suspect: Suspect,
        is_filled: bool,
        time: u64,
        locator: &mut Locator,
        items: &mut Vec<Item>,
    ) {
        let Some(destinations) = self.history.destinations(&suspect.mapping, time) else {
            return self.look(suspect, is_filled, time, locator, items);
        };
        for mapping in destinations {
            items.push(Item::Mapped(Box::new(mapping.clone()), Backing::Generated));
            self.look(Suspect { mapping, ..suspect.clone() }, true, time, locator, items);
        }
    }
}
