//! The flat profile by source line.

use std::io::{self, Write};

use super::call_tree::{Grain, Item};
use super::text::{more_rows, printable};
use super::{View, costs, flat};
use crate::profile::{Frame, last_parts};

const TITLE: &str = "Lines";

pub fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    view.each_part(TITLE, out, |view, out| {
        let tree = view.tree_of(Grain::Lines, |_| true);
        let all = costs::ranked(&tree, |item| if let Item::Line(frame) = item { Some(frame) } else { None });
        let rows = &all[..all.len().min(view.row_limit())];
        let place = |frame: &Frame| match view.profile.file(frame.file).map(|path| last_parts(path, 1)) {
            Some(file) if frame.line != 0 => format!("{}:{}", printable(file), frame.line),
            Some(file) => format!("{}:?", printable(file)),
            None => "?".into(),
        };
        let mut table = flat::cost_columns(view, rows);
        table.text("line", rows.iter().map(|(frame, _)| place(frame)));
        table.text("name", rows.iter().map(|&(frame, _)| view.label(Item::Line(frame))));
        table.text("module", rows.iter().map(|(frame, _)| view.module_label(frame.function)));
        write!(out, "{}", view.heading(TITLE))?;
        if !all.is_empty() && all.iter().all(|(frame, cost)| frame.line == 0 || cost.own.samples == 0) {
            writeln!(out, "Note: the sampled code has no line numbers; build it with -g")?;
        }
        table.write(out)?;
        write!(out, "{}", more_rows(all.len() - rows.len(), "more line"))
    })
}
