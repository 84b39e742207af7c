//! One module as GNU gprof's gmon.out, and the symbol file that `gprof -S` takes.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::FxHashMap;

use super::spec::{Format, Output, Writer};
use crate::gmon::{BIN_BYTES, GmonFile};
use crate::profile::{FunctionId, Module, ModuleKind, programs_by_weight};
use crate::report::analysis::call_tree::Item;
use crate::report::analysis::costs;
use crate::report::analysis::text::{clipped, printable};
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format::new("gmon", "gmon.out, for GNU gprof", Output::BinaryExport, Writer::Gmon);

/// Stands for every caller outside the module. No code is there.
const OUTSIDE: u64 = 0;
/// gprof reads a line of a symbol file into 1,024 bytes.
const LONGEST_NAME: usize = 240;
const MOST_BYTES: u64 = 1 << 30;

#[derive(Debug, thiserror::Error)]
pub enum GmonError {
    #[error("{problem}; name one of these with --module: {choices}")]
    NoModule { problem: String, choices: String },
    #[error("the profiles have different builds of {0}, and gprof reads one; give only profiles of one build")]
    SeveralBuilds(String),
    #[error("its counts are too large for gmon.out, which would take over 1 GiB; narrow it with --time")]
    TooLarge,
}

pub struct Gmon {
    module: Module,
    file: GmonFile,
    symbols: BTreeMap<u64, String>,
    /// What the user must know to read gprof's figures.
    pub notes: Vec<String>,
}

/// Consecutive sampled addresses of one function.
struct Stretch {
    function: FunctionId,
    /// Addresses and their weights.
    places: Vec<(u64, u64)>,
}

impl Gmon {
    /// `view` must be without inlined functions, which gprof doesn't know.
    pub fn new(view: &View<'_>, module: Option<&str>) -> Result<Self, GmonError> {
        let module = choose_module(view, module)?;
        let (event, total) = (view.event(), view.tree.total());
        let typical = (total.weight as f64 / total.samples.max(1) as f64).max(1.0);
        let rate = event.is_time().then(|| (1e9 / typical).round().max(1.0) as u32);
        let unit = rate.map_or(typical, |rate| 1e9 / f64::from(rate));
        let count = |weight: u64| (weight as f64 / unit).round() as u64;
        let file =
            GmonFile { is_32_bit: module.is_32_bit, is_big_endian: module.is_big_endian, rate, ..GmonFile::default() };
        let mut gmon = Self { module: module.clone(), file, symbols: BTreeMap::new(), notes: Vec::new() };

        let (mut entry_addresses, mut inside) = (FxHashMap::default(), 0_u64);
        for Stretch { function, places } in stretches(view, module) {
            gmon.symbols.insert(places[0].0, view.name(Item::Function(function)));
            entry_addresses.insert(function, places[0].0);
            // Rounding the running sum keeps each function's own total right.
            let mut sum = 0_u64;
            for (address, weight) in places {
                let before = count(sum);
                sum = sum.saturating_add(weight);
                let bin = gmon.file.bins.entry(address).or_default();
                *bin = bin.saturating_add(count(sum) - before);
            }
            inside = inside.saturating_add(sum);
        }
        let has_all_calls = view.has_all_calls();
        let sampled = costs::by_arc(&view.tree)
            .into_iter()
            .filter(|((_, callee), _)| !has_all_calls && !view.calls.contains_key(callee));
        let sampled = sampled.map(|(arc, cost)| (arc, count(cost.total.weight).max(1)));
        let exact = view.calls.iter().flat_map(|(&callee, calls)| {
            calls.callers().into_iter().map(move |(caller, calls)| ((caller, callee), calls))
        });
        for ((caller, callee), count) in sampled.chain(exact) {
            let Some(&to) = entry_addresses.get(&callee) else { continue };
            let from = if let Item::Function(caller) = caller { entry_addresses.get(&caller).copied() } else { None };
            let arc = gmon.file.arcs.entry((from.unwrap_or(OUTSIDE), to)).or_default();
            *arc = arc.saturating_add(count);
        }
        gmon.add_notes(view, inside, typical);
        if gmon.file.size() > MOST_BYTES { Err(GmonError::TooLarge) } else { Ok(gmon) }
    }

    fn add_notes(&mut self, view: &View<'_>, inside: u64, typical: f64) {
        let mut exact: Vec<_> = view.calls.keys().map(|&function| view.name(Item::Function(function))).collect();
        exact.sort();
        self.notes.extend(match () {
            () if view.has_all_calls() => None,
            () if exact.is_empty() => Some("the arcs are samples and not calls, so ignore gprof's calls and per-call columns; run --all-calls counts calls".into()),
            () => Some(format!("only the arcs into {} are calls; all others are samples", exact.join(", "))),
        });
        if inside < view.tree.total().weight {
            let (name, percent) = (self.module.name(), 100.0 * view.share(inside));
            self.notes.push(format!(
                "gprof sees only the {percent:.1}% that is in {name}'s own code; --module picks another"
            ));
        }
        if self.file.rate.is_none() {
            self.notes.push(format!("each of gprof's samples stands for {typical:.0} {}", view.event().name));
        }
    }

    pub fn module_path(&self) -> &str {
        &self.module.path
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        self.file.write(out)
    }

    /// In the format of `nm`. gprof ends a name at a space, so those become no-break spaces.
    pub fn write_symbols(&self, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "{OUTSIDE:016x} T [outside]")?;
        for (address, name) in &self.symbols {
            writeln!(out, "{address:016x} T {}", clipped(name, LONGEST_NAME).replace(' ', "\u{a0}"))?;
        }
        let end = self.file.bins.last_key_value().map_or(0, |(&last, _)| last).saturating_add(BIN_BYTES);
        writeln!(out, "{end:016x} T [end]")
    }
}

fn choose_module<'a>(view: &View<'a>, wanted: Option<&str>) -> Result<&'a Module, GmonError> {
    let profile = view.profile;
    let files = || profile.modules.iter().filter(|module| module.kind() == ModuleKind::File);
    let chosen = match wanted {
        Some(wanted) => files().find(|module| module.path == wanted).or_else(|| {
            let wanted = wanted.rsplit('/').next().unwrap_or_default();
            let has_stem =
                |module: &&Module| module.name().strip_prefix(wanted).is_some_and(|rest| rest.starts_with('.'));
            files().find(|module| module.name() == wanted).or_else(|| files().find(has_stem))
        }),
        None => programs_by_weight(profile).first().map(|&index| &profile.modules[index]),
    };
    let chosen = chosen.ok_or_else(|| {
        let mut names: Vec<_> = files().map(|module| printable(module.name())).collect();
        names.sort();
        names.dedup();
        let problem =
            wanted.map_or("no executable was sampled".into(), |wanted| format!("the profile has no module '{wanted}'"));
        GmonError::NoModule { problem, choices: names.join(", ") }
    })?;
    if files().any(|other| other.path == chosen.path && other.build() != chosen.build()) {
        return Err(GmonError::SeveralBuilds(chosen.name().into()));
    }
    Ok(chosen)
}

/// One stretch for each function of `module`. gprof would take a function's other parts and clones for
/// other functions, so their weight is added to its heaviest part.
fn stretches(view: &View<'_>, module: &Module) -> Vec<Stretch> {
    let profile = view.profile;
    let mut weights = profile.locations.map(|_| 0_u64);
    for (leaf, tally) in view.tallies().filter_map(|(key, tally)| Some((profile.leaf(key.stack)?, tally))) {
        weights[leaf] = weights[leaf].saturating_add(tally.weight);
    }
    let mut places: Vec<_> = profile
        .locations
        .ids()
        .filter(|&location| profile.module_at(location).build() == module.build())
        .map(|location| (profile.locations[location].address, profile.function_at(location, false), weights[location]))
        .collect();
    places.sort_unstable();
    // If two functions would share a bin, the later one gets it and the earlier one's samples move down.
    let mut next = (u64::MAX, FunctionId(u32::MAX));
    for (address, function, _) in places.iter_mut().rev() {
        let latest = if *function == next.1 { next.0 } else { next.0.saturating_sub(BIN_BYTES) };
        *address = (*address).min(latest) / BIN_BYTES * BIN_BYTES;
        next = (*address, *function);
    }
    let weight = |places: &[(u64, u64)]| places.iter().fold(0_u64, |sum, place| sum.saturating_add(place.1));
    let mut all: Vec<_> = (places.chunk_by(|a, b| a.1 == b.1))
        .map(|run| Stretch {
            function: run[0].1,
            places: run.iter().map(|&(address, _, weight)| (address, weight)).collect(),
        })
        .collect();
    all.sort_by_cached_key(|stretch| (stretch.function, std::cmp::Reverse(weight(&stretch.places))));
    all.dedup_by(|lighter, kept| {
        let is_same = lighter.function == kept.function;
        if is_same {
            kept.places.push((kept.places[0].0, weight(&lighter.places)));
        }
        is_same
    });
    all
}
