//! One function's source or instructions, each with its share. The caller reads the files.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::ops::RangeInclusive;

use rustc_hash::FxHashMap;

use super::heading::{family_name, heading};
use crate::profile::{FileId, last_parts};
use crate::report::analysis::annotation::Annotation;
use crate::report::analysis::costs::Cost;
use crate::report::analysis::ratios::Ratio;
use crate::report::analysis::text::{printable, share};

/// How many lines without samples are shown beside one with them.
const CONTEXT_LINES: u32 = 15;
/// Enough for `12.34 ±1.23`.
const RATE_WIDTH: usize = 11;
/// The lines of the source files that can be trusted, by their id in the profile.
pub type Sources = FxHashMap<FileId, Vec<String>>;

/// A function whose instructions are wanted.
pub struct Listed<'a> {
    /// Its name, and then those of the bodies that are written in it.
    pub names: Vec<&'a str>,
    /// Those that were sampled.
    pub addresses: Vec<u64>,
}

pub struct Instruction {
    pub addresses: std::ops::Range<u64>,
    pub text: String,
    /// The line of the annotated function that it belongs to.
    pub line: Option<(String, u32)>,
}

pub fn write_heading(annotation: &Annotation<'_>, notes: &[String], out: &mut dyn Write) -> io::Result<()> {
    let view = annotation.view;
    write!(out, "{}", heading(view, "Annotation"))?;
    notes.iter().try_for_each(|note| writeln!(out, "Note: {}", printable(note)))?;
    writeln!(
        out,
        "\n{} in {}: {:.1}% of the profile itself, and {:.1}% with what it calls. Shares below are of the latter.",
        family_name(view, &annotation.family),
        view.module_name(annotation.family.head),
        100.0 * view.share(annotation.cost.own.weight),
        100.0 * view.share(annotation.cost.total.weight)
    )?;
    let described = |ratio: &Ratio| Some(ratio.describe(annotation.rate(ratio)?));
    let rates: Vec<_> = annotation.ratios.iter().filter_map(described).collect();
    if rates.is_empty() { Ok(()) } else { writeln!(out, "In its own code: {}.", printable(&rates.join(", "))) }
}

/// A cell for each ratio, as wide as its heading.
fn rate_cells(annotation: &Annotation<'_>, cell: impl Fn(&Ratio) -> String) -> String {
    let width =
        |ratio: &Ratio| ratio.heading.iter().map(|text| text.chars().count()).fold(RATE_WIDTH, usize::max).min(40);
    annotation.ratios.iter().map(|ratio| format!("  {:>1$}", printable(&cell(ratio)), width(ratio))).collect()
}

pub fn write_source(annotation: &Annotation<'_>, sources: &Sources, out: &mut dyn Write) -> io::Result<()> {
    let profile = annotation.view.profile;
    let declared = &profile.functions[annotation.family.head];
    for file in annotation.files() {
        let [names, units] = [0, 1].map(|row| rate_cells(annotation, |ratio| ratio.heading[row].clone()));
        if !names.is_empty() {
            write!(out, "\n{}{names}", shares(annotation, None))?;
        }
        writeln!(out, "\n% self  % total{units}  {}", printable(&profile.files[file]))?;
        let sampled = annotation.lines.range((file, 1)..=(file, u32::MAX)).map(|(&(_, line), _)| line);
        let anchors: BTreeSet<_> =
            sampled.clone().chain((declared.file == file && declared.line != 0).then_some(declared.line)).collect();
        let text = sources.get(&file);
        let shown: BTreeSet<_> = text.map_or_else(|| sampled.collect(), |text| surroundings(&anchors, text));
        let mut previous = None;
        for line in shown {
            if previous.replace(line).is_some_and(|previous| previous + 1 != line) && text.is_some() {
                writeln!(out, "{}{:>22}", rate_cells(annotation, |_| String::new()), "…")?;
            }
            let rate = |ratio: &Ratio| annotation.rate_of_line(ratio, (file, line)).map(|rate| ratio.show(Some(rate)));
            let row = format!(
                "{}{}  {line:5}  {}",
                shares(annotation, annotation.lines.get(&(file, line)).copied()),
                rate_cells(annotation, |ratio| rate(ratio).unwrap_or_default()),
                line_of(text, line)
            );
            writeln!(out, "{}", row.trim_end())?;
        }
    }
    let lineless = annotation
        .lines
        .iter()
        .filter(|&(&(file, line), _)| file == FileId::UNKNOWN || line == 0)
        .map(|(_, cost)| cost);
    sum(lineless).map_or(Ok(()), |cost| writeln!(out, "\n{}  in code that has no line", shares(annotation, Some(cost))))
}

pub fn write_instructions(
    annotation: &Annotation<'_>,
    instructions: &[Instruction],
    sources: &Sources,
    out: &mut dyn Write,
) -> io::Result<()> {
    let profile = annotation.view.profile;
    let by_path: FxHashMap<_, _> = sources.iter().map(|(&file, text)| (profile.files[file].as_str(), text)).collect();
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
            let (file, text) = (printable(last_parts(path, 1)), line_of(by_path.get(path.as_str()).copied(), *line));
            writeln!(
                out,
                "{}",
                format!("{}  {file}:{line}  {}", shares(annotation, None), text.trim_start()).trim_end()
            )?;
        }
        let cost = sum(annotation.addresses.range(instruction.addresses.clone()).map(|(_, cost)| cost));
        writeln!(
            out,
            "{}  {:10x}  {}",
            shares(annotation, cost),
            instruction.addresses.start,
            printable(&instruction.text)
        )?;
        previous = Some(instruction);
    }
    Ok(())
}

fn shares(annotation: &Annotation<'_>, cost: Option<Cost>) -> String {
    let percent = |weight| {
        if weight == 0 { String::new() } else { format!("{:.1}", 100.0 * share(weight, annotation.cost.total.weight)) }
    };
    let cost = cost.unwrap_or_default();
    format!("{:>6}  {:>7}", percent(cost.own.weight), percent(cost.total.weight))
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
