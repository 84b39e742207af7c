//! What `pmcprof report` has to know about a format.

use std::io::{self, Write};

use crate::profile::Profile;
use crate::report::analysis::limits::TooLarge;
use crate::report::analysis::view::View;

#[derive(Clone)]
pub struct Format {
    pub name: &'static str,
    pub help: &'static str,
    pub output: Output,
    pub writer: Writer,
    pub needs: Needs,
    /// The format shows the other events beside the chosen one.
    pub with_other_events: bool,
    /// It lists functions or lines, in the order of `--sort`.
    pub is_sortable: bool,
    /// A further limit on the profile, beyond the one on call trees that every format has.
    pub check_size: fn(&Profile) -> Result<(), TooLarge>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Output {
    /// For people. On a terminal it stops after this many rows.
    Text { screenful: usize },
    /// For scripts, with the notes inside.
    Data,
    /// For another viewer, which may not show notes, so they go to stderr.
    TextExport,
    /// Like `TextExport`, but it can't go to a terminal.
    BinaryExport,
}

#[derive(Clone, Copy)]
pub enum Writer {
    Stream(fn(&View<'_>, &mut dyn Write) -> io::Result<()>),
    /// gmon.out takes `--module`, knows no inlined functions, and writes a second file.
    Gmon,
    /// The page takes `--base`, and includes source files and instructions, which the caller reads.
    Html,
}

/// How much has to be kept of the samples when a profile is read. Each level from `Threads` on has the threads.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Needs {
    /// Only which functions a stack has, and its innermost frames.
    Costs,
    Stacks,
    Threads,
    Labels,
    Timeline,
}

impl Format {
    pub const fn new(name: &'static str, help: &'static str, output: Output, writer: Writer) -> Self {
        Self {
            name,
            help,
            output,
            writer,
            needs: Needs::Stacks,
            with_other_events: false,
            is_sortable: false,
            check_size: |_| Ok(()),
        }
    }
}
