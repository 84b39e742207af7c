//! Finds the source files and the binaries of a profile, and uses none that has changed since the recording.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::sampling;
use crate::address::LinkAddress;
use crate::profile::{self, FileId, Module, ModuleKind, Profile};
use crate::report::format::annotate::{Instruction, Listed};
use crate::symbolize::{self, Binary, ListingRequest, Locator, SourceFile};

#[derive(clap::Args)]
pub struct CodeFiles {
    /// Look for source files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Look for the binary and its debug files here too; may be repeated
    #[arg(long, value_name = "DIR")]
    symbol_dir: Vec<PathBuf>,
}

impl CodeFiles {
    pub fn is_given(&self) -> bool {
        !(self.source_dir.is_empty() && self.symbol_dir.is_empty())
    }

    pub fn locator(&self) -> Result<Locator> {
        Ok(Locator::new(sampling::search_path(&self.symbol_dir)?))
    }

    /// The file's lines if they can be trusted, and what the reader should know.
    pub fn source(&self, profile: &Profile, file: FileId) -> (Option<Vec<String>>, Option<String>) {
        let (path, stamp) = (&profile.files[file], profile.source_stamps.get(&file));
        let found: Vec<_> =
            places(path, &self.source_dir).iter().filter_map(|path| SourceFile::read(path).ok()).collect();
        let source = found.iter().find(|source| stamp.is_none_or(|stamp| stamp.checksum == source.checksum()));
        let note = match (source, stamp) {
            (None, _) if found.is_empty() => {
                Some(format!("{path} can't be read; name its directory with --source-dir"))
            }
            (None, _) => Some(format!("{path} has changed since the recording, so its text is left out; record again")),
            (Some(_), None) if profile.header.import.is_some() => {
                Some(format!("{path} may be another version than the profile is of"))
            }
            (Some(_), None) => Some(format!("{path} wasn't there during the recording, so it may be another version")),
            (Some(_), Some(stamp)) => stamp.is_newer_than_code.then(|| {
                format!("{path} had changed after the program was built, so lines may be off; rebuild and record again")
            }),
        };
        (source.map(|source| source.lines().map(|line| profile::text(line).into()).collect()), note)
    }

    pub fn binary(&self, module: &Module, locator: &mut Locator) -> Result<Arc<Binary>, String> {
        if module.kind() != ModuleKind::File || module.path.starts_with('[') {
            return Err(format!("the code of {} is in no file", module.name()));
        }
        if module.build_id.is_empty() && module.stamp.is_empty() {
            return Err(format!("the profile doesn't say which build of {} it is of", module.name()));
        }
        let found: Vec<_> =
            places(&module.path, &self.symbol_dir).iter().filter_map(|path| locator.open(path).ok()).collect();
        let is_recorded =
            |binary: &&Arc<Binary>| binary.file.build_id == module.build_id && binary.file.stamp() == module.stamp;
        found.iter().find(is_recorded).cloned().ok_or_else(|| match found.is_empty() {
            true => format!("{} can't be read; name its directory with --symbol-dir", module.path),
            false => format!("{} has changed since the recording", module.path),
        })
    }
}

/// Where to look for a file: at `path`, and then in each directory, with ever fewer of its leading components.
fn places(path: &str, directories: &[PathBuf]) -> Vec<PathBuf> {
    let tails =
        [path.trim_start_matches('/')].into_iter().chain(path.match_indices('/').map(|(at, _)| &path[at + 1..]));
    let below = directories.iter().flat_map(|directory| tails.clone().map(|tail| directory.join(tail)));
    [PathBuf::from(path)].into_iter().chain(below).collect()
}

/// The instructions of each of `functions`.
pub fn instructions(binary: &Arc<Binary>, functions: &[Listed<'_>]) -> std::io::Result<Vec<Vec<Instruction>>> {
    let requests = functions.iter().map(|function| ListingRequest {
        names: function.names.clone(),
        sampled: function.addresses.iter().copied().map(LinkAddress).collect(),
    });
    let listings = symbolize::listings(binary, &requests.collect::<Vec<_>>())?.into_iter().map(|lines| {
        let instructions = lines.into_iter().map(|line| Instruction {
            addresses: line.addresses.start.0..line.addresses.end.0,
            text: line.text,
            line: line.source.map(|source| (source.file.to_string(), source.line)),
        });
        instructions.collect()
    });
    Ok(listings.collect())
}
