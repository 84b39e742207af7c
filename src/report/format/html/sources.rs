//! The source text in the page: of each file, only the parts that show sampled functions.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::tables::{Name, Tables};
use crate::profile::FileId;
use crate::report::analysis::excerpt::surroundings;
use crate::report::analysis::text::{clipped, printable};

/// Generated code can have all of a file on one line.
const LONGEST_LINE: usize = 400;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Source {
    file: usize,
    note: Option<String>,
    /// In earlier runs the file had another text.
    first_run: u32,
    text: BTreeMap<u32, String>,
    /// By function, the first and the last line of each stretch to show.
    stretches: BTreeMap<u32, Vec<(u32, u32)>>,
}

impl Source {
    pub fn has_text(&self) -> bool {
        !self.text.is_empty()
    }
}

pub fn excerpts(tables: &Tables<'_>, read: impl Fn(FileId) -> (Option<Vec<String>>, Option<String>)) -> Vec<Source> {
    let profile = tables.profile;
    let mut anchors: BTreeMap<FileId, BTreeMap<u32, BTreeSet<u32>>> = BTreeMap::new();
    for &(number, file, line) in tables.frames.iter().filter(|&&(_, file, line)| file != FileId::UNKNOWN && line != 0) {
        let Name::Function(function) = tables.functions[number as usize] else { continue };
        let declared =
            Some(&profile.functions[function]).filter(|declared| declared.file == file && declared.line != 0);
        let lines = anchors.entry(file).or_default().entry(number).or_default();
        lines.extend(declared.map(|declared| declared.line).into_iter().chain([line]));
    }
    let source = |(file, functions): (FileId, BTreeMap<u32, BTreeSet<u32>>)| {
        let (lines, note) = read(file);
        let (mut text, mut stretches) = (BTreeMap::new(), BTreeMap::new());
        for (function, anchors) in functions {
            let Some(lines) = &lines else { break };
            let shown: Vec<_> = surroundings(&anchors, lines).into_iter().collect();
            for (number, line) in shown.iter().filter_map(|&number| Some((number, lines.get(number as usize - 1)?))) {
                text.entry(number)
                    .or_insert_with(|| printable(&clipped(line, LONGEST_LINE).replace('\t', "    ")).into());
            }
            let consecutive = shown.chunk_by(|line, next| line + 1 == *next);
            stretches.insert(function, consecutive.map(|lines| (lines[0], lines[lines.len() - 1])).collect());
        }
        let first_run = profile.changed_sources.get(&file).map_or(0, |run| run.0);
        Source {
            file: tables.file_number(file),
            note: note.map(|note| printable(&note).into()),
            first_run,
            text,
            stretches,
        }
    };
    anchors.into_iter().map(source).collect()
}
