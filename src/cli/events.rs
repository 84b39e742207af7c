//! The `-e` flags of a command.

use anyhow::Result;

use crate::event::{self, Event};

/// The groups in all lists.
pub fn parse(lists: &[String]) -> Result<Vec<Vec<Event>>> {
    Ok(lists.iter().map(|list| event::parse_list(list)).collect::<Result<Vec<_>, _>>()?.concat())
}
