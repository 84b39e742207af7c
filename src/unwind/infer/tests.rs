//! Frames that are worked out from instructions, against the unwind data that compilers wrote for the same code.

use std::ops::Range;
use std::path::Path;

use super::super::cfi::{Cfa, CfiRule, Saved};
use super::super::{Abi, Entry, Rule, Section, Tables, arch};
use super::term::Term;
use super::*;
use crate::address::LinkAddress;
use crate::symbolize::{Binary, Locator, SearchPath, SectionData};

struct Library {
    binary: Arc<Binary>,
    tables: Tables,
    abi: &'static Abi,
    /// Whether the analysis is told where functions are.
    is_stripped: bool,
}

impl Library {
    fn open(path: &Path, is_stripped: bool) -> Self {
        let binary = Locator::new(SearchPath::default()).open(path).unwrap();
        let (abi, (entries, header)) = (arch::abi(!binary.file.is_64_bit), binary.file.eh_frame().unwrap().unwrap());
        let section = |SectionData { address, bytes }| Section { address, bytes };
        Self { tables: Tables::from_eh_frame(abi, section(entries), header.map(section)), binary, abi, is_stripped }
    }

    fn listed(&self, address: u64) -> Option<(Range<u64>, CfiRule)> {
        let Entry { function, rule: Rule::Cfi(rule), .. } = self.tables.nearest(LinkAddress(address))? else {
            return None;
        };
        Some((function.start.0..function.end.0, *rule)).filter(|(function, _)| function.contains(&address))
    }
}

impl Text for Library {
    fn read(&self, address: u64, length: usize) -> Vec<u8> {
        self.binary.file.bytes_at(LinkAddress(address), length as u64).unwrap_or_default()
    }

    fn function(&self, address: u64) -> Option<Range<u64>> {
        let (function, _) = self.listed(address).filter(|_| !self.is_stripped)?;
        self.listed(function.start)?.1.is_at_entry(self.abi).then_some(function)
    }

    fn last_start(&self, address: u64) -> Option<u64> {
        Some(self.listed(address).filter(|_| !self.is_stripped)?.0.start)
    }

    fn extent(&self, address: u64) -> Option<Range<u64>> {
        Some(self.binary.file.section_start(LinkAddress(address)).0..u64::MAX)
    }
}

/// `None` if no recipe rests on the same register as the rule.
fn agrees(abi: &Abi, rule: &CfiRule, recipes: &[Recipe]) -> Option<bool> {
    let Cfa::Register(register, offset) = rule.cfa else { return None };
    let top = Term::register(register).plus(offset)?;
    let recipe = recipes.iter().find(|recipe| recipe.stack_pointer.is_some_and(|own| own.minus(top).is_some()))?;
    let is_same_slot = match rule.return_address {
        Saved::AtOffset(offset) => recipe.return_address.minus(top.plus(offset)?.load()?).is_none_or(|gap| gap == 0),
        _ => true,
    };
    let is_in_memory = abi.link_register().is_some() || recipe.return_address == top.plus(-8)?.load()?;
    Some(recipe.stack_pointer == Some(top) && is_same_slot && (is_in_memory || abi.word_bytes == 4))
}

/// The shares of the instructions for which there is no recipe, and a wrong one.
fn compare(path: &Path, is_stripped: bool, functions: u64) -> (f64, f64) {
    let library = Library::open(path, is_stripped);
    let (abi, code) = (library.abi, library.binary.file.find_section(".text").unwrap().addresses.clone());
    let (mut analysis, mut all, mut without, mut wrong) = (Analysis::new(abi), 0, Vec::new(), Vec::new());
    let spread = code.clone().step_by(((code.end - code.start) / functions) as usize);
    for (function, picked) in spread.filter_map(|address| Some((library.listed(address)?.0, address))) {
        let bytes = library.read(function.start, (function.end - function.start) as usize);
        let (mut decoder, mut address) = (arch::Decoder::new(abi, &bytes, function.start), function.start);
        while let Some(instruction) = decoder.next(&mut Vec::new()) {
            let (at, next) = (address, address + instruction.length as u64);
            address = next;
            let is_near = at.abs_diff(picked) < 24 || at - function.start < 16 || function.end - at < 16;
            if !is_near || matches!(instruction.flow, Flow::Padding | Flow::Stop) {
                continue;
            }
            let is_in_call = matches!(instruction.flow, Flow::Call(_));
            let Some((_, rule)) = library.listed(at) else { continue };
            let recipes = analysis.infer(&library, if is_in_call { next } else { at }, is_in_call).recipes;
            all += 1;
            without.extend(recipes.is_empty().then_some(at));
            wrong.extend((agrees(abi, &rule, &recipes) == Some(false)).then_some(at));
        }
    }
    let some = |addresses: &[u64]| addresses.iter().copied().step_by(addresses.len() / 12 + 1).collect::<Vec<_>>();
    println!(
        "{}, stripped {is_stripped}: of {all}, {} have no recipe ({:x?}) and {} a wrong one ({:x?})",
        path.display(),
        without.len(),
        some(&without),
        wrong.len(),
        some(&wrong)
    );
    assert!(all > 1000);
    (without.len() as f64 / f64::from(all), wrong.len() as f64 / f64::from(all))
}

#[test]
fn the_c_librarys_instructions_give_the_frames_that_its_compiler_listed() {
    let maps = crate::host::maps("self");
    let is_libc = |path: &&Path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libc"));
    let libc = maps.iter().map(|entry| entry.path.as_path()).find(is_libc).unwrap();
    let libc = std::env::var_os("COMPARED_LIBRARY").map_or(libc.to_owned(), Into::into);
    // A wrong recipe is not yet a wrong stack: the address that it gives must still follow a fitting call.
    let (with_symbols, stripped) = (compare(&libc, false, 150), compare(&libc, true, 150));
    assert!(with_symbols.0 < 0.03 && with_symbols.1 < 0.005, "{with_symbols:?}");
    assert!(stripped.0 < 0.08 && stripped.1 < 0.02, "{stripped:?}");
}
