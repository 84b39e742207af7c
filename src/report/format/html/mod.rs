//! One HTML file that holds a profile's samples and the script in `web/`, which works out every figure from them.
//!
//! `web/data.js` describes the data that this module writes.

mod about;
mod calls;
mod document;
mod instructions;
mod samples;
mod sources;
mod tables;

use std::io::{self, Write};

use serde::Serialize;

use self::about::About;
use self::tables::Tables;
use super::annotate::{Instruction, Listed};
use super::spec::{Format, Needs, Output, Writer};
use crate::profile::{FileId, Module, Profile, Sample};
use crate::report::analysis::diff::Sides;
use crate::report::analysis::limits::TooLarge;
use crate::report::analysis::view::{Options, View};

pub const FORMAT: Format = Format {
    needs: Needs::Timeline,
    is_sortable: true,
    ..Format::new("html", "One file to explore in a browser, and to share", Output::Data, Writer::Html)
};

pub struct Settings {
    pub options: Options,
    /// The profiles, as the command line named them.
    pub files: Vec<String>,
    pub base: Option<Base>,
    /// The reshaping flags that were applied to the profile, which the page can't undo.
    pub switches: Vec<&'static str>,
}

/// What the profile is compared with.
pub struct Base {
    pub sides: Sides,
    /// The file names of the old profile and the new.
    pub names: [String; 2],
}

pub struct Page<'a> {
    view: View<'a>,
    tables: Tables<'a>,
    data: Data,
}

#[derive(Serialize)]
struct Data {
    about: About,
    samples: samples::Columns,
    calls: calls::Columns,
    sources: Option<Vec<sources::Source>>,
    listings: Option<Vec<instructions::Listing>>,
}

impl<'a> Page<'a> {
    /// `timeline` is the profile's. A profile without samples gives a page that says so.
    pub fn new(profile: &'a Profile, mut timeline: Vec<Sample>, settings: &Settings) -> Result<Self, TooLarge> {
        let view = View::new(profile, settings.options);
        let counted: Vec<_> = timeline.extract_if(.., |sample| !profile.event(sample.event).is_sampled()).collect();
        let (mut tables, kept) = samples::fitted(&view, timeline)?;
        let data = Data {
            about: About::new(&view, settings, &kept),
            samples: kept.columns,
            calls: calls::Columns::new(&view, &counted, &mut tables),
            sources: None,
            listings: None,
        };
        Ok(Self { view, tables, data })
    }

    /// `read` gives a file's lines, if they can be trusted, and a note about them.
    pub fn add_sources(&mut self, read: impl Fn(FileId) -> (Option<Vec<String>>, Option<String>)) {
        self.data.sources = Some(sources::excerpts(&self.tables, read));
    }

    /// `list` gives the instructions of some functions of a module, or the reason why it can't.
    pub fn add_instructions(
        &mut self,
        list: impl FnMut(&Module, &[Listed<'_>]) -> Result<Vec<Vec<Instruction>>, String>,
    ) {
        self.data.listings = Some(instructions::listings(&self.view, &mut self.tables, list));
    }

    /// The note that says that the samples were thinned, if they were.
    pub fn thinning(&self) -> Option<&str> {
        self.data.about.thinning.as_deref()
    }

    /// Of how many files it has source text, and of how many functions it has instructions.
    pub fn code_counts(&self) -> (usize, usize) {
        let files = self.data.sources.iter().flatten().filter(|source| source.has_text()).count();
        (files, self.data.listings.iter().flatten().filter(|listing| listing.has_instructions()).count())
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        #[derive(Serialize)]
        struct All<'a, T> {
            #[serde(flatten)]
            data: &'a Data,
            #[serde(flatten)]
            tables: T,
        }
        document::write(&All { data: &self.data, tables: self.tables.described(&self.view) }, out)
    }
}
