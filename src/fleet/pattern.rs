//! File names with `%p`, `%h`, `%r` and `%t` in them.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::profile::{Header, Origin};

#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(pub PathBuf);

/// What the fields stand for.
pub struct Values<'a> {
    pub pid: u32,
    pub header: &'a Header,
}

impl Pattern {
    pub fn has(&self, field: &str) -> bool {
        self.0.as_os_str().as_bytes().windows(2).any(|pair| pair == field.as_bytes())
    }

    /// `pmcprof.%r.out` for `pmcprof.out`. A device or a pipe keeps its name.
    pub fn with(&self, field: &str) -> Self {
        let (Some(stem), false) = (self.0.file_stem(), self.has(field) || self.0.exists() && !self.0.is_file()) else {
            return self.clone();
        };
        let parts = [stem, OsStr::new(field)].into_iter().chain(self.0.extension());
        Self(self.0.with_file_name(parts.collect::<Vec<_>>().join(OsStr::new("."))))
    }

    /// So that no rank takes another's name, even if one ends before the other begins.
    pub fn for_rank(&self, origin: &Origin) -> Self {
        if origin.rank.is_some() && !self.has("%p") { self.with("%r") } else { self.clone() }
    }

    pub fn expand(&self, values: &Values<'_>) -> PathBuf {
        OsString::from_vec(replace_fields(self.0.as_os_str().as_bytes(), |field| value(field, values))).into()
    }

    /// The files whose names fit with any value for the `open` fields, sorted. The other fields
    /// are as in `values`.
    pub fn files(&self, open: &[u8], values: &Values<'_>) -> Vec<PathBuf> {
        const ANY: &str = "\0";
        let name = self.0.file_name().unwrap_or_default().as_bytes();
        let name =
            replace_fields(name, |field| if open.contains(&field) { Some(ANY.into()) } else { value(field, values) });
        let literal: Vec<_> = String::from_utf8_lossy(&name).split(ANY).map(regex_lite::escape).collect();
        let Ok(fitting) = regex_lite::Regex::new(&format!("^{}$", literal.join("(?:[0-9]+|[0-9]{8}T[0-9.]{10}Z)")))
        else {
            return Vec::new();
        };
        let directory = self.expand(values).parent().map(Path::to_owned).unwrap_or_default();
        let names = std::fs::read_dir(Path::new(".").join(&directory))
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.file_name());
        let mut files: Vec<_> =
            names.filter(|name| fitting.is_match(&name.to_string_lossy())).map(|name| directory.join(name)).collect();
        files.sort();
        files
    }
}

fn value(field: u8, Values { pid, header }: &Values<'_>) -> Option<String> {
    let origin = header.origin.clone().unwrap_or_default();
    let started = SystemTime::UNIX_EPOCH + Duration::from_nanos(header.started_unix_ns);
    Some(match field {
        b'p' => pid.to_string(),
        b'h' => origin.host.replace('/', "_"),
        b'r' => origin.rank.unwrap_or(0).to_string(),
        b't' => humantime::format_rfc3339_millis(started).to_string().replace(['-', ':'], ""),
        _ => return None,
    })
}

fn replace_fields(mut text: &[u8], value: impl Fn(u8) -> Option<String>) -> Vec<u8> {
    let mut replaced = Vec::new();
    while let [first, rest @ ..] = text {
        match rest.first().filter(|_| *first == b'%').and_then(|&field| value(field)) {
            Some(value) => {
                replaced.extend(value.bytes());
                text = &rest[1..];
            }
            None => {
                replaced.push(*first);
                text = rest;
            }
        }
    }
    replaced
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn four_fields_are_expanded_and_any_other_percent_sign_stays() {
        let origin = Origin { host: "a/%p".into(), rank: Some(3), ..Origin::default() };
        let header = Header { origin: Some(origin.clone()), started_unix_ns: 86_400_007_000_000, ..Header::default() };
        let name =
            |pattern: &str| Pattern(pattern.into()).for_rank(&origin).expand(&Values { pid: 42, header: &header });
        assert_eq!(name("%h/%r-%p-%t 5%%x%P%"), Path::new("a_%p/3-42-19700102T000000.007Z 5%%x%P%"));
        assert_eq!(
            ["d.x/pmcprof.out", "d.x/plain", "%p", "/dev/null"].map(name),
            ["d.x/pmcprof.3.out", "d.x/plain.3", "42", "/dev/null"].map(PathBuf::from)
        );
    }
}
