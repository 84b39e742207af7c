//! The flat profile by source line.

use std::io::{self, Write};

use super::flat;
use super::heading::{each_part, heading};
use super::spec::{Format, Output, Writer};
use super::table::more_rows;
use crate::profile::{Frame, last_parts};
use crate::report::analysis::call_tree::{Granularity, Item};
use crate::report::analysis::costs;
use crate::report::analysis::text::printable;
use crate::report::analysis::view::View;

pub const FORMAT: Format = Format {
    is_sortable: true,
    ..Format::new("lines", "Source lines by their own cost", Output::Text { screenful: 30 }, Writer::Stream(write))
};

const TITLE: &str = "Lines";

fn write(view: &View<'_>, out: &mut dyn Write) -> io::Result<()> {
    each_part(view, TITLE, out, |view, out| {
        let tree = view.tree_of(Granularity::Lines, |_| true);
        let mut all = costs::ranked(&tree, |item| if let Item::Line(frame) = item { Some(frame) } else { None });
        view.sort(&mut all, |frame| frame.function);
        let rows = &all[..all.len().min(view.row_limit())];
        let place = |frame: &Frame| match view.profile.file(frame.file).map(|path| last_parts(path, 1)) {
            Some(file) if frame.line != 0 => format!("{}:{}", printable(file), frame.line),
            Some(file) => format!("{}:?", printable(file)),
            None => "?".into(),
        };
        let mut table = flat::cost_columns(view, rows);
        table.text("line", rows.iter().map(|(frame, _)| place(frame)));
        table.text("name", rows.iter().map(|&(frame, _)| view.name(Item::Line(frame))));
        table.text("module", rows.iter().map(|(frame, _)| view.module_name(frame.function)));
        write!(out, "{}", heading(view, TITLE))?;
        if !all.is_empty() && all.iter().all(|(frame, cost)| frame.line == 0 || cost.own.samples == 0) {
            writeln!(out, "Note: the sampled code has no line numbers; build it with -g")?;
        }
        table.write(out)?;
        write!(out, "{}", more_rows(all.len() - rows.len(), "more line"))
    })
}
