//! Completes a bare name such as `next` or `{closure#0}` from the source. Debug info that has only lines gives no more.

use std::path::Path;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::outline::{self, Function};
use crate::profile::name_parts;
use crate::symbolize::frame::SourceLine;
use crate::symbolize::locate::{Binary, SourceFile};

#[derive(Default)]
pub struct SourceScopes(FxHashMap<Arc<str>, Vec<Function>>);

impl SourceScopes {
    /// `None` unless the source is there, is no newer than the binary, and has such a function around that line.
    pub fn scoped_name(&mut self, name: &str, place: &SourceLine, binary: &Binary) -> Option<String> {
        let functions = self.0.entry(place.file.clone()).or_insert_with(|| {
            let source = SourceFile::read(Path::new(&*place.file)).ok();
            let source = source.filter(|source| !binary.file.content.is_older_than(source.modified));
            source.map_or(Vec::new(), |source| outline::functions(source.lines(), place.file.ends_with(".rs")))
        });
        let Function { scope, name: own_name, .. } = outline::innermost(functions, place.line)?;
        Some(match name {
            _ if name_parts::plain(name) == *own_name => format!("{scope}{name}"),
            _ if name.starts_with(".omp_") => format!("{scope}{own_name} [clone {name}]"),
            _ if name.starts_with("operator()") => format!("{scope}{own_name}::{{lambda}}::{name}"),
            _ if name.starts_with('{') => format!("{scope}{own_name}::{name}"),
            _ => return None,
        })
    }
}
