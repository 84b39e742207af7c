//! The labels of a sample that was taken inside a program's own regions.

use super::{LabelSetId, Profile};

pub const INNERMOST: &str = "region";
/// The names of the regions around that one, with a zero between them.
const OUTER: &str = "outer regions";
pub const NONE_MARKED: &str = "mark regions with pmcprof/region.h, or with pmcprof::Region in Rust";

#[derive(Debug, PartialEq, Eq)]
pub struct InRegion {
    pub innermost: String,
    pub outer: Vec<String>,
}

impl InRegion {
    /// None comes twice.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [&self.innermost].into_iter().chain(&self.outer).map(String::as_str)
    }

    pub fn labels(&self) -> impl Iterator<Item = (&'static str, String)> {
        let outer = (!self.outer.is_empty()).then(|| (OUTER, self.outer.join("\0")));
        [(INNERMOST, self.innermost.clone())].into_iter().chain(outer)
    }
}

/// For a name that is not among those `known`.
pub fn advice(wanted: &str, known: &[&str]) -> String {
    const MOST_LISTED: usize = 8;
    let caseless = known.iter().find(|name| name.to_lowercase() == wanted.to_lowercase());
    match (caseless, known.len()) {
        (_, 0) => NONE_MARKED.into(),
        (Some(name), _) => format!("letter case matters, and there is '{name}'"),
        (None, ..=MOST_LISTED) => format!("the regions are '{}'", known.join("', '")),
        (None, _) => {
            format!("the regions are '{}' and more, which --by region shows", known[..MOST_LISTED].join("', '"))
        }
    }
}

impl Profile {
    /// The names of all regions that a sample with these labels is in.
    pub fn regions(&self, labels: LabelSetId) -> impl Iterator<Item = &str> {
        let outer = self.label(labels, OUTER).into_iter().flat_map(|names| names.split('\0'));
        self.label(labels, INNERMOST).into_iter().chain(outer)
    }

    /// Those with a sample anywhere in the recording, sorted.
    pub fn region_names(&self) -> Vec<&str> {
        let names: std::collections::BTreeSet<_> =
            self.label_sets.ids().flat_map(|labels| self.regions(labels)).collect();
        names.into_iter().collect()
    }
}
