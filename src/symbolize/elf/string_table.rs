//! Symbol names as slices of a shared string table. Copying them would be slow: a large binary has a million.

use std::ops::{Deref, Range};
use std::sync::Arc;

use super::file::string_at;
use crate::profile::text;

#[derive(Clone, Debug)]
pub struct Name {
    table: Arc<String>,
    range: Range<u32>,
}

impl Name {
    pub fn cut_to(self, length: usize) -> Self {
        Self { range: self.range.start..self.range.start + length as u32, ..self }
    }
}

impl From<String> for Name {
    fn from(text: String) -> Self {
        Self { range: 0..text.len() as u32, table: Arc::new(text) }
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.table[self.range.start as usize..self.range.end as usize]
    }
}

pub enum Strings {
    Text(Arc<String>),
    /// A table that is not valid UTF-8. Each name is converted when it is asked for.
    Bytes(Vec<u8>),
}

impl Strings {
    pub fn new(bytes: Vec<u8>) -> Self {
        String::from_utf8(bytes).map_or_else(|error| Self::Bytes(error.into_bytes()), |text| Self::Text(Arc::new(text)))
    }

    pub fn at(&self, offset: u32) -> Name {
        match self {
            Self::Text(table) => {
                let length = table.get(offset as usize..).map(|rest| rest.find('\0').unwrap_or(rest.len()) as u32);
                Name { table: table.clone(), range: length.map_or(0..0, |length| offset..offset + length) }
            }
            Self::Bytes(bytes) => text(string_at(bytes, offset)).into_owned().into(),
        }
    }
}
