//! Where in a binary to put breakpoints so that each call of a function hits exactly one.

use std::collections::BTreeMap;

use gimli::{AttributeValue, constants};
use typed_arena::Arena;

use super::decode::{Flow, Instruction, disassemble};
use crate::address::LinkAddress;
use crate::profile::search::{self, Fit, Query};
use crate::symbolize::demangle;
use crate::symbolize::dwarf::DebugInfo;
use crate::symbolize::elf::Symbol;
use crate::symbolize::locate::Binary;

/// A function that a query may mean, with all its parts and clones.
pub struct Candidate<'a> {
    pub binary: &'a Binary,
    pub fit: Fit,
    pub name: String,
    symbols: Vec<Symbol<'a>>,
}

pub struct Breakpoints {
    /// The function's first instruction.
    pub entry: LinkAddress,
    /// Each call enters exactly one of these.
    pub entries: Vec<LinkAddress>,
    /// Where to break, or why that can't count its calls. At each, the return address is where the call has left it.
    pub addresses: Result<Vec<LinkAddress>, &'static str>,
    /// Breakpoints miss a call that never returns.
    pub needs_returns: bool,
    /// What the count may include or miss.
    pub caveats: Vec<String>,
}

/// The functions of `binary` that fit best.
pub fn candidates<'a>(binary: &'a Binary, query: &Query) -> Vec<Candidate<'a>> {
    let (table, keyword, path) = (binary.symbols(), query.keyword(), binary.path.to_string_lossy());
    let mut found: BTreeMap<_, Candidate<'_>> = BTreeMap::new();
    for symbol in table.iter().filter(|symbol| symbol.name.contains(&keyword) && !symbol.name.ends_with("@plt")) {
        let (function, linker_name) = (table.function(&symbol), table.whole_name(symbol.name));
        let places = [&*path, table.source_of(&symbol).unwrap_or_default()];
        let Some(fit) = query.fit(linker_name, &places).or_else(|| query.fit(&function.name, &places)) else {
            continue;
        };
        let fresh = Candidate { binary, fit, name: function.name, symbols: Vec::new() };
        found.entry((linker_name, function.distinction)).or_insert(fresh).symbols.push(symbol);
    }
    let mut best = search::best(found.into_values().map(|candidate| (candidate.fit, candidate)));
    best.sort_by_key(|candidate| (candidate.symbols[0].addresses.start, !candidate.is_global()));
    best.dedup_by_key(|candidate| candidate.symbols[0].addresses.start);
    best
}

impl Candidate<'_> {
    pub fn is_global(&self) -> bool {
        self.symbols.iter().any(|symbol| !symbol.is_local())
    }

    /// What the user can type to pick this candidate out of `matches`, which includes it.
    pub fn spelling(&self, matches: &[Self]) -> String {
        let module =
            |candidate: &Self| candidate.binary.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let place = |candidate: &Self| {
            candidate.binary.symbols().source_of(&candidate.symbols[0]).map_or_else(|| module(candidate), String::from)
        };
        let forms: [&dyn Fn(&Self) -> String; 3] = [
            &|candidate| candidate.name.clone(),
            &|candidate| format!("{}:{}", place(candidate), candidate.name),
            &|candidate| format!("{}:{}", module(candidate), candidate.name),
        ];
        let is_unique =
            |form: &&dyn Fn(&Self) -> String| matches.iter().filter(|other| form(other) == form(self)).count() == 1;
        forms.into_iter().find(is_unique).map_or_else(|| self.symbols[0].name.to_string(), |form| form(self))
    }

    /// Gives the reason if the calls can't be counted.
    pub fn breakpoints(&self) -> Result<Breakpoints, String> {
        // With `target_clones`, the versions are here too. A plain namesake is only an old version of the symbol.
        let has_clones = self.symbols.iter().any(|symbol| !symbol.is_indirect && symbol.name.contains(".default"));
        if !has_clones && self.symbols.iter().any(|symbol| symbol.is_indirect) {
            return Err("the loader picks one of several versions of it; name the one that a profile shows".into());
        }
        let code = |symbol: &Symbol| {
            disassemble(&self.binary.file, symbol.addresses.clone()).map_err(|error| error.to_string())
        };
        let has_suffix = |symbol: &Symbol, suffix| symbol.name.split('.').skip(1).any(|own| own == suffix);
        let (pieces, entries): (Vec<&Symbol>, Vec<&Symbol>) = self
            .symbols
            .iter()
            .filter(|symbol| !symbol.is_indirect)
            .partition(|symbol| demangle::is_piece(symbol.name));
        let (parts, entries): (Vec<&Symbol>, Vec<&Symbol>) =
            entries.into_iter().partition(|symbol| has_suffix(symbol, "part"));
        let Some(first) = entries.first() else { return Err(ONLY_INLINED.into()) };
        let mut found = Breakpoints {
            entry: first.addresses.start,
            entries: Vec::new(),
            addresses: Ok(Vec::new()),
            needs_returns: false,
            caveats: Vec::new(),
        };
        if !parts.is_empty() {
            found.caveats.push("its start may be inlined into some callers, and their calls aren't counted".into());
        }
        for entry in &entries {
            let (start, mut body) = (entry.addresses.start, code(entry)?);
            let is_other_entry =
                |target| target != start && entries.iter().any(|other| other.addresses.start == target);
            // An entry that only jumps to a clone gets no breakpoint, since the clone's counts the call.
            let first_branch = body.iter().map(|instruction| instruction.flow).find(|&flow| flow != Flow::Next);
            if matches!(first_branch, Some(Flow::Jump(Some(target))) if is_other_entry(target)) {
                continue;
            }
            for part in pieces.iter().filter(|part| {
                part.name
                    .strip_prefix(&*entry.name)
                    .is_some_and(|rest| [".cold", ".__part", ".eh"].iter().any(|piece| rest.starts_with(piece)))
            }) {
                body.extend(code(part)?);
            }
            let loops = body
                .iter()
                .any(|instruction| matches!(instruction.flow, Flow::Jump(to) | Flow::Branch(to) if to == Some(start)));
            let more = if loops { exits(&body).ok_or(NO_PLAIN_EXITS) } else { Ok(vec![start]) };
            found.entries.push(start);
            found.addresses = found.addresses.and_then(|addresses| Ok([addresses, more?].concat()));
            found.needs_returns |= loops && body.iter().any(|instruction| matches!(instruction.flow, Flow::Call(_)));
        }
        let is_unrelated = |other: &Symbol| {
            let name = self.binary.symbols().function(other).name;
            let own = demangle::without_clone_suffixes(first.name).trim_start_matches('_');
            name != self.name
                && !name.contains(own)
                && !own.contains(name.trim_start_matches('_'))
                && other.is_sized
                && !name.starts_with('_')
        };
        let mut aliases = self.binary.symbols().starting_at(found.entry);
        found.caveats.extend(aliases.find(is_unrelated).map(|other| {
            format!("it shares its code with {}, whose calls are included", self.binary.symbols().function(&other).name)
        }));
        Ok(found)
    }
}

const NO_PLAIN_EXITS: &str = "a loop jumps back to its first instruction, and its exits aren't plain; build it with -fcf-protection, -mbranch-protection=bti or -O1";

pub const ONLY_INLINED: &str =
    "it is only inlined, so nothing calls it; mark it __attribute__((noinline)) or #[inline(never)]";

/// The instructions that leave a function. `None` if some jump may or may not leave it.
fn exits(body: &[Instruction]) -> Option<Vec<LinkAddress>> {
    let is_inside = |target: LinkAddress| body.iter().any(|instruction| instruction.addresses.contains(&target));
    let mut exits = Vec::new();
    for instruction in body {
        match instruction.flow {
            Flow::Next | Flow::Call(_) => {}
            Flow::Jump(Some(target)) | Flow::Branch(Some(target)) if is_inside(target) => {}
            Flow::Return | Flow::Jump(Some(_)) => exits.push(instruction.addresses.start),
            Flow::Jump(None) | Flow::Branch(_) | Flow::Unknown => return None,
        }
    }
    Some(exits).filter(|exits| !exits.is_empty())
}

/// Whether the debug info has an inlined function whose name is the query's last word.
pub fn is_inlined(binary: &std::sync::Arc<Binary>, query: &Query) -> bool {
    let (arena, keyword) = (Arena::new(), query.keyword());
    let Ok(Some(info)) = DebugInfo::load(binary, &arena) else { return false };
    let search = || -> gimli::Result<bool> {
        let mut headers = info.dwarf.units();
        while let Some(header) = headers.next()? {
            let unit = info.dwarf.unit(header)?;
            let mut entries = unit.entries();
            while let Some(entry) = entries.next_dfs()? {
                if entry.tag() != constants::DW_TAG_subprogram || entry.attr_value(constants::DW_AT_inline).is_none() {
                    continue;
                }
                let name = match entry.attr_value(constants::DW_AT_specification) {
                    Some(AttributeValue::UnitRef(declaration)) => {
                        unit.entry(declaration)?.attr_value(constants::DW_AT_name)
                    }
                    _ => entry.attr_value(constants::DW_AT_name),
                };
                let name = name.map(|name| info.dwarf.attr_string(&unit, name)).transpose()?.unwrap_or_default();
                if name.slice().split(|&byte| byte == b'<').next() == Some(keyword.as_bytes()) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    };
    !keyword.is_empty() && search().unwrap_or(false)
}
