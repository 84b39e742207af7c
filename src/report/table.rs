//! Columns of text, each as wide as it needs to be.

use std::io::{self, Write};

/// A longer name pushes the rest of its own row along, and not the whole column.
const WIDEST_TEXT: usize = 62;

#[derive(Default)]
pub struct Table {
    /// Each has its two lines of heading, and then its cells, all padded.
    columns: Vec<Vec<String>>,
}

impl Table {
    pub fn figures(&mut self, heading: [&str; 2], least_width: usize, cells: impl Iterator<Item = String>) {
        let (cells, width) = measured(heading, cells);
        self.columns.push(cells.iter().map(|cell| format!("{cell:>0$}", width.max(least_width))).collect());
    }

    pub fn text(&mut self, heading: &str, cells: impl Iterator<Item = String>) {
        let (cells, width) = measured(["", heading], cells);
        self.columns.push(cells.iter().map(|cell| format!("{cell:0$}", width.min(WIDEST_TEXT))).collect());
    }

    /// After an empty line. A table without rows is left out.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let Some(lines) = self.columns.first().map(Vec::len).filter(|&lines| lines > 2) else { return Ok(()) };
        writeln!(out)?;
        (0..lines).try_for_each(|line| {
            let cells: Vec<_> = self.columns.iter().map(|column| column[line].as_str()).collect();
            writeln!(out, "{}", cells.join("  ").trim_end())
        })
    }
}

fn measured(heading: [&str; 2], cells: impl Iterator<Item = String>) -> (Vec<String>, usize) {
    let cells: Vec<_> = heading.map(String::from).into_iter().chain(cells).collect();
    let width = cells.iter().map(|cell| cell.chars().count()).max().unwrap_or(0);
    (cells, width)
}
