//! Folded stacks: lines of `outermost;...;leaf COUNT`.

use std::io::{BufRead, BufReader, Read};

use anyhow::{Result, bail};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rustc_hash::FxHashMap;

use super::{Format, Input, Options, UNKNOWN, finished, header_of_sums};
use crate::profile::{
    self, Builder, Chunk, CutReason, EventInfo, LocationId, ModuleKind, Note, NoteKind, Sample, Thread, waits,
};

pub const FORMAT: Format = Format { fits: |_| true, read };

const LONGEST_LINE: u64 = 256 << 20;
/// With no stack in this many lines of text, it is some other text.
const LONGEST_PREAMBLE: u64 = 10_000;

/// What other tools add to a frame's name to say where it is.
const SUFFIXES: [(&str, &str, ModuleKind); 3] =
    [("_[k]", "[kernel]", ModuleKind::Kernel), ("_[j]", "[jit]", ModuleKind::Jit), ("_[i]", "[jit]", ModuleKind::Jit)];

#[derive(Debug, PartialEq)]
enum Line<'a> {
    Blank,
    Stack(&'a str, u64),
    /// It ends in something like a number that is no count.
    Unclear(&'a str),
    Other,
}

fn parse(line: &str) -> Line<'_> {
    let line = line.trim();
    if line.is_empty() || line == "#" || line.starts_with("# ") {
        return Line::Blank;
    }
    let Some((stack, count)) = line.rsplit_once([' ', '\t']) else { return Line::Other };
    let whole = count.split_once('.').filter(|(_, zeros)| zeros.len() != 3 && zeros.bytes().all(|digit| digit == b'0'));
    match whole.map_or(count, |(whole, _)| whole).parse() {
        Ok(count) => Line::Stack(stack.trim_end(), count),
        Err(_)
            if count.contains(|c: char| c.is_ascii_digit())
                && count.chars().all(|c| c.is_ascii_digit() || "+-.,'eE\u{a0}\u{202f}".contains(c)) =>
        {
            Line::Unclear(count)
        }
        Err(_) => Line::Other,
    }
}

#[derive(Default)]
struct Census {
    stacks: u64,
    /// Stacks that end in a number of their own.
    with_two_counts: u64,
    others: u64,
    first_other: u64,
    first_unclear: Option<(u64, String)>,
}

fn read(input: Input, _: &Options) -> Result<Vec<Chunk>> {
    let event = EventInfo { name: "samples".into(), period: 1, ..EventInfo::default() };
    let mut builder = Builder::new(header_of_sums("folded stacks", vec![event], true));
    let thread = builder.add_thread(Thread { process: "all".into(), name: "all".into(), ..Thread::default() });
    let labels = builder.label_set(&[(waits::TIMED, "")]);
    let mut text =
        BufReader::new(DecodeReaderBytesBuilder::new().strip_bom(true).utf8_passthru(true).build(&input.file));
    let (mut known, mut census, mut total, mut number, mut bytes) =
        (FxHashMap::default(), Census::default(), 0_u64, 0, Vec::new());
    while text.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut bytes)? > 0 {
        if bytes.contains(&0) || census.stacks == 0 && census.others > LONGEST_PREAMBLE {
            bail!(if census.stacks > census.others {
                format!("line {} has zero bytes, so the file is damaged; copy it again", number + 1)
            } else {
                UNKNOWN.into()
            });
        } else if bytes.len() as u64 == LONGEST_LINE {
            bail!(
                "line {} is over {} MiB long, so this is not a file of folded stacks",
                number + 1,
                LONGEST_LINE >> 20
            );
        }
        for line in profile::text(&bytes).trim_end_matches(['\r', '\n']).split('\r') {
            number += 1;
            match parse(line) {
                Line::Stack(frames, weight) => {
                    input.check_size(builder.size() + census.stacks as usize + frames.matches(';').count())?;
                    census.stacks += 1;
                    census.with_two_counts += u64::from(matches!(parse(frames), Line::Stack(..)));
                    let Some(sum) = total.checked_add(weight) else {
                        bail!("the counts up to line {number} come to over 2^64; scale them down")
                    };
                    total = sum;
                    let names = frames.split(';').map(str::trim).filter(|name| !name.is_empty());
                    let is_whole = names.clone().all(|name| name != "[truncated]");
                    let mut locations = Vec::new();
                    for name in names.filter(|&name| name != "[truncated]") {
                        input.check_size(builder.size())?;
                        locations.push(
                            known.get(name).copied().unwrap_or_else(|| {
                                *known.entry(name.to_owned()).or_insert(location(name, &mut builder))
                            }),
                        );
                    }
                    locations
                        .first()
                        .filter(|_| !is_whole)
                        .into_iter()
                        .for_each(|&first| builder.explain_cut(first, CutReason::NotRecorded));
                    let stack = builder.stack(is_whole, locations);
                    if weight > 0 {
                        builder.add_sample(Sample { thread, stack, labels, weight, ..Sample::default() });
                    }
                }
                Line::Unclear(count) => {
                    _ = census.first_unclear.get_or_insert((number, count.chars().take(40).collect()))
                }
                Line::Other => {
                    (census.first_other, census.others) =
                        (if census.others == 0 { number } else { census.first_other }, census.others + 1)
                }
                Line::Blank => {}
            }
        }
        bytes.clear();
    }
    census.judge()?.into_iter().for_each(|note| builder.note(note));
    Ok(finished(builder, &[total], 0))
}

fn location(name: &str, builder: &mut Builder) -> LocationId {
    let marked = SUFFIXES.iter().find_map(|&(suffix, module, kind)| Some((name.strip_suffix(suffix)?, module, kind)));
    let (name, module, kind) = marked.unwrap_or((name, "[unknown]", ModuleKind::File));
    let module = builder.pseudo_module(module, kind);
    let location = builder.add_location(module, 0);
    builder.set_name(location, module, name);
    location
}

impl Census {
    fn judge(&self) -> Result<Vec<Note>> {
        match &self.first_unclear {
            Some((line, count)) if self.others <= self.stacks + 2 => {
                bail!(
                    "line {line} ends in '{count}', and folded stacks end in a whole count such as 1234; write the counts that way"
                )
            }
            _ if self.stacks == 0 || self.others > self.stacks + 2 => bail!(UNKNOWN),
            _ if self.with_two_counts == self.stacks && self.stacks > 1 => {
                bail!(
                    "each line ends in two counts, as a comparison's do; give the two files that were compared to `pmcprof diff`"
                )
            }
            _ => {}
        }
        let lacking = "folded stacks have no times, threads or unit, and ± takes each count for that many samples";
        let skipped = (self.others > 0).then(|| {
            let lines = if self.others == 1 { "1 line was".into() } else { format!("{} lines were", self.others) };
            Note::new(
                NoteKind::Loss,
                format!("{lines} skipped for not ending in a count, first line {}", self.first_other),
            )
        });
        Ok([Note::new(NoteKind::Coverage, lacking)].into_iter().chain(skipped).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::{Line::*, parse};

    #[test]
    fn a_count_is_taken_only_if_it_is_clear() {
        assert_eq!([" a b;c \t 7 ", "a\t7.0", "a +7"].map(parse), [Stack("a b;c", 7), Stack("a", 7), Stack("a", 7)]);
        assert_eq!(["a 1.000", "a 1,5", "a -1", "a 1e3"].map(parse), ["1.000", "1,5", "-1", "1e3"].map(Unclear));
        assert_eq!(["# since 2020", "a b", "7"].map(parse), [Blank, Other, Other]);
    }
}
