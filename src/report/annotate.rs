//! One function's source or instructions, each with its share. The caller reads the files.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::View;
use super::call_tree::{Grain, Item};
use super::costs::{self, Cost};
use super::text::{printable, share};
use crate::profile::search::{self, Query};
use crate::profile::{FileId, FunctionId, LocationId, last_parts};

/// How many lines without samples are shown beside one with them.
const CONTEXT_LINES: u32 = 15;
const MOST_CHOICES: usize = 8;

#[derive(Debug, thiserror::Error)]
pub enum ChoiceError {
    #[error("no sample is in a function called '{0}'")]
    Unknown(String),
    #[error("'{0}' may mean {1}; give one of those")]
    Ambiguous(String, String),
}

/// The lines of the source files that can be trusted, by their number in the profile.
pub type Sources = FxHashMap<FileId, Vec<String>>;

pub struct Instruction {
    pub addresses: std::ops::Range<u64>,
    pub text: String,
    /// The line of the annotated function that it belongs to.
    pub line: Option<(String, u32)>,
}

pub struct Annotation<'a> {
    view: &'a View<'a>,
    pub function: FunctionId,
    cost: Cost,
    /// By file and line.
    lines: BTreeMap<(FileId, u32), Cost>,
    /// By link-time address.
    addresses: BTreeMap<u64, Cost>,
}

impl<'a> Annotation<'a> {
    pub fn new(view: &'a View<'a>, query: &Query) -> Result<Self, ChoiceError> {
        let profile = view.profile;
        let (function, cost) = choose(view, query)?;
        let line = |item| match item {
            Item::Line(frame) if frame.function == function => Some((frame.file, frame.line)),
            _ => None,
        };
        let is_in_function = |location: LocationId| {
            profile.frames_shown(location, !view.options.no_inline).iter().any(|frame| frame.function == function)
        };
        let address = |item| match item {
            Item::Location(location) if is_in_function(location) => Some(profile.locations[location].address),
            _ => None,
        };
        let lines = costs::ranked(&view.tree_of(Grain::Lines, |_| true), line).into_iter().collect();
        let addresses = costs::ranked(&view.tree_of(Grain::Locations, |_| true), address).into_iter().collect();
        Ok(Self { view, function, cost, lines, addresses })
    }

    /// The files that its sampled lines are in.
    pub fn files(&self) -> BTreeSet<FileId> {
        self.lines.keys().map(|&(file, _)| file).filter(|&file| file != FileId::UNKNOWN).collect()
    }

    pub fn addresses(&self) -> impl Iterator<Item = u64> {
        self.addresses.keys().copied()
    }

    pub fn write_heading(&self, notes: &[String], out: &mut dyn Write) -> io::Result<()> {
        let view = self.view;
        write!(out, "{}", view.heading("Annotation"))?;
        notes.iter().try_for_each(|note| writeln!(out, "Note: {}", printable(note)))?;
        writeln!(
            out,
            "\n{} in {}: {:.1}% of the profile itself, and {:.1}% with what it calls. Shares below are of the latter.",
            view.label(Item::Function(self.function)),
            view.module_label(self.function),
            100.0 * view.share(self.cost.own.weight),
            100.0 * view.share(self.cost.total.weight)
        )
    }

    pub fn write_source(&self, sources: &Sources, out: &mut dyn Write) -> io::Result<()> {
        let profile = self.view.profile;
        let declared = &profile.functions[self.function];
        for file in self.files() {
            writeln!(out, "\n% self  % total  {}", printable(&profile.files[file]))?;
            let sampled = self.lines.range((file, 1)..=(file, u32::MAX)).map(|(&(_, line), _)| line);
            let anchors: BTreeSet<_> =
                sampled.clone().chain((declared.file == file && declared.line != 0).then_some(declared.line)).collect();
            let text = sources.get(&file);
            let shown: BTreeSet<_> = text.map_or_else(|| sampled.collect(), |text| surroundings(&anchors, text));
            let mut previous = None;
            for line in shown {
                if previous.replace(line).is_some_and(|previous| previous + 1 != line) && text.is_some() {
                    writeln!(out, "{:>22}", "…")?;
                }
                let row = format!(
                    "{}  {line:5}  {}",
                    self.shares(self.lines.get(&(file, line)).copied()),
                    line_of(text, line)
                );
                writeln!(out, "{}", row.trim_end())?;
            }
        }
        let lineless =
            self.lines.iter().filter(|&(&(file, line), _)| file == FileId::UNKNOWN || line == 0).map(|(_, cost)| cost);
        sum(lineless).map_or(Ok(()), |cost| writeln!(out, "\n{}  in code that has no line", self.shares(Some(cost))))
    }

    pub fn write_instructions(
        &self,
        instructions: &[Instruction],
        sources: &Sources,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let profile = self.view.profile;
        let by_path: FxHashMap<_, _> =
            sources.iter().map(|(&file, text)| (profile.files[file].as_str(), text)).collect();
        writeln!(out, "A sample often lands on the instruction after the costly one.\n\n% self  % total")?;
        let mut previous: Option<&Instruction> = None;
        for instruction in instructions {
            let is_apart = previous.is_some_and(|previous| previous.addresses.end != instruction.addresses.start);
            if is_apart {
                writeln!(out, "{:>22}", "…")?;
            }
            if let Some((path, line)) = instruction
                .line
                .as_ref()
                .filter(|_| is_apart || previous.is_none_or(|previous| previous.line != instruction.line))
            {
                let (file, text) =
                    (printable(last_parts(path, 1)), line_of(by_path.get(path.as_str()).copied(), *line));
                writeln!(out, "{}", format!("{}  {file}:{line}  {}", self.shares(None), text.trim_start()).trim_end())?;
            }
            let cost = sum(self.addresses.range(instruction.addresses.clone()).map(|(_, cost)| cost));
            writeln!(
                out,
                "{}  {:10x}  {}",
                self.shares(cost),
                instruction.addresses.start,
                printable(&instruction.text)
            )?;
            previous = Some(instruction);
        }
        Ok(())
    }

    fn shares(&self, cost: Option<Cost>) -> String {
        let percent = |weight| {
            if weight == 0 { String::new() } else { format!("{:.1}", 100.0 * share(weight, self.cost.total.weight)) }
        };
        let cost = cost.unwrap_or_default();
        format!("{:>6}  {:>7}", percent(cost.own.weight), percent(cost.total.weight))
    }
}

fn choose(view: &View<'_>, query: &Query) -> Result<(FunctionId, Cost), ChoiceError> {
    let profile = view.profile;
    let fit = |&(index, cost): &(FunctionId, Cost)| {
        let function = &profile.functions[index];
        let places = [profile.module_of(index).path.as_str(), &profile.files[function.file]];
        let fits = [function.name.clone(), view.labels.qualified(index)].map(|name| query.fit(&name, &places));
        Some((fits.into_iter().flatten().min()?, (index, cost)))
    };
    let choice = |&(index, _): &(FunctionId, Cost)| {
        let label = view.label(Item::Function(index));
        let has_twin =
            view.functions.iter().any(|&(other, _)| other != index && view.label(Item::Function(other)) == label);
        if has_twin { format!("'{}:{label}'", view.module_label(index)) } else { format!("'{label}'") }
    };
    match &*search::best(view.functions.iter().filter(|(_, cost)| cost.total.samples > 0).filter_map(fit)) {
        [] => Err(ChoiceError::Unknown(query.text.clone())),
        [only] => Ok(*only),
        several => Err(ChoiceError::Ambiguous(
            query.text.clone(),
            several.iter().take(MOST_CHOICES).map(choice).collect::<Vec<_>>().join(" or "),
        )),
    }
}

fn sum<'a>(costs: impl Iterator<Item = &'a Cost>) -> Option<Cost> {
    costs.copied().reduce(|mut sum, cost| {
        sum.own += cost.own;
        sum.total += cost.total;
        sum
    })
}

fn line_of(text: Option<&Vec<String>>, line: u32) -> String {
    let line = text.and_then(|text| text.get((line as usize).checked_sub(1)?));
    line.map(|line| printable(&line.replace('\t', "    ")).into()).unwrap_or_default()
}

/// The lines near `anchors`, from the first of them to where the function seems to end.
fn surroundings(anchors: &BTreeSet<u32>, text: &[String]) -> BTreeSet<u32> {
    let Some((&first, &last)) = anchors.first().zip(anchors.last()) else { return BTreeSet::new() };
    let line = |number: u32| text.get(number as usize - 1).map(|line| line.trim_end());
    let indent = |number: u32| line(number).map_or(0, |line| line.len() - line.trim_start().len());
    let is_end = |&number: &u32| {
        line(number).is_some_and(|line| line.trim_end_matches(';').ends_with('}')) && indent(number) <= indent(first)
    };
    let near = |&anchor: &u32| -> RangeInclusive<u32> {
        anchor.saturating_sub(CONTEXT_LINES)..=anchor.saturating_add(CONTEXT_LINES)
    };
    let end = (last..=last.saturating_add(CONTEXT_LINES)).find(is_end).unwrap_or(u32::MAX);
    let context =
        anchors.iter().flat_map(near).filter(|&number| (first..=end).contains(&number) && line(number).is_some());
    context.chain(anchors.iter().copied()).collect()
}
