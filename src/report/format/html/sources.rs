//! The source text in the page: of each file, only the parts that show sampled functions.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::tables::{Name, Tables};
use crate::profile::FileId;
use crate::report::analysis::excerpt::excerpt;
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
    let first_run = |file: FileId| profile.changed_sources.get(&file).map_or(0, |run| run.0);
    let mut sampled: BTreeMap<FileId, BTreeMap<u32, BTreeSet<u32>>> = BTreeMap::new();
    for (&(function, file, line), &last_run) in tables.frames.iter().zip(&tables.last_runs) {
        if file != FileId::UNKNOWN && line != 0 {
            // The lines of an earlier text would pick out the wrong code in this one.
            let lines = sampled.entry(file).or_default().entry(function).or_default();
            lines.extend((last_run >= first_run(file)).then_some(line));
        }
    }
    let declared = |function: u32, file: FileId| match tables.functions[function as usize] {
        Name::Function(function) if profile.functions[function].file == file => profile.functions[function].line,
        _ => 0,
    };
    let source = |(file, functions): (FileId, BTreeMap<u32, BTreeSet<u32>>)| {
        let (lines, note) = read(file);
        let (mut text, mut stretches) = (BTreeMap::new(), BTreeMap::new());
        for (function, sampled) in functions.into_iter().filter(|(_, sampled)| !sampled.is_empty()) {
            let Some(lines) = &lines else { break };
            let shown: Vec<_> = excerpt(declared(function, file), &sampled, lines).into_iter().collect();
            for &number in &shown {
                let line = || clipped(&lines[number as usize - 1], LONGEST_LINE).replace('\t', "    ");
                text.entry(number).or_insert_with(|| printable(&line()).into());
            }
            let consecutive = shown.chunk_by(|line, next| line + 1 == *next);
            stretches.insert(function, consecutive.map(|lines| (lines[0], lines[lines.len() - 1])).collect());
        }
        Source {
            file: tables.file_number(file),
            note: note.map(|note| printable(&note).into()),
            first_run: first_run(file),
            text,
            stretches,
        }
    };
    sampled.into_iter().map(source).collect()
}
