//! Columns of text, each as wide as it needs to be.

use std::io::{self, Write};

use crate::report::analysis::text::counted;

/// A column of text is at most this wide. A longer cell shifts only the rest of its own row.
const WIDEST_TEXT: usize = 62;

/// Cells are made twice, to be measured and to be written, so that no table has to fit in memory.
pub trait Cells: ExactSizeIterator<Item = String> + Clone {}

impl<T: ExactSizeIterator<Item = String> + Clone> Cells for T {}

#[derive(Default)]
pub struct Table<'a> {
    /// Each column yields two lines of heading and then its cells, all padded.
    columns: Vec<Box<dyn Iterator<Item = String> + 'a>>,
    rows: usize,
    widths: Vec<usize>,
}

impl<'a> Table<'a> {
    pub fn figures(&mut self, heading: [&str; 2], least_width: usize, cells: impl Cells + 'a) {
        self.add(heading, cells, move |cell, width| format!("{cell:>0$}", width.max(least_width)));
    }

    pub fn text(&mut self, heading: &str, cells: impl Cells + 'a) {
        self.add(["", heading], cells, |cell, width| {
            let padding = width.min(WIDEST_TEXT).saturating_sub(cell.chars().count());
            cell + &" ".repeat(padding)
        });
    }

    fn add(&mut self, heading: [&str; 2], cells: impl Cells + 'a, pad: impl Fn(String, usize) -> String + 'a) {
        self.rows = cells.len();
        let cells = heading.map(String::from).into_iter().chain(cells);
        let width = cells.clone().map(|cell| cell.chars().count()).max().unwrap_or(0);
        self.widths.push(pad(String::new(), width.min(u16::MAX.into())).len());
        self.columns.push(Box::new(cells.map(move |cell| pad(cell, width.min(u16::MAX.into())))));
    }

    /// Of the columns so far.
    pub fn width(&self) -> usize {
        self.widths.iter().sum::<usize>() + 2 * self.widths.len().saturating_sub(1)
    }

    /// An empty line and the table, or nothing if there are no rows.
    pub fn lines(mut self) -> impl Iterator<Item = String> {
        let count = if self.rows == 0 { 0 } else { 3 + self.rows };
        let line = move || {
            let cells: Vec<_> = self.columns.iter_mut().filter_map(Iterator::next).collect();
            cells.join("  ").trim_end().to_owned()
        };
        [String::new()].into_iter().chain(std::iter::repeat_with(line)).take(count)
    }

    pub fn write(self, out: &mut dyn Write) -> io::Result<()> {
        self.lines().try_for_each(|line| writeln!(out, "{line}"))
    }
}

/// The line that ends a list of which `hidden` rows were left out.
pub fn more_rows(hidden: usize, noun: &str) -> String {
    if hidden == 0 { String::new() } else { format!("\n{}; -n 0 shows all\n", counted(hidden as u64, noun)) }
}
