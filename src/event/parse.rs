//! Parses the syntax of an event list: commas, `{groups}` and `@CPUS`.

use super::sysfs::Sysfs;
use super::{Event, EventError};
use crate::host;

/// Looks events up in one machine's catalogues.
#[derive(Default)]
pub struct Parser {
    pub sysfs: Sysfs,
    /// The PMU in which libpfm4 looks for names that have no prefix, if not this machine's.
    pub pmu: Option<String>,
}

/// The groups in a list. An event outside braces is a group of one.
pub fn parse_list(list: &str) -> Result<Vec<Vec<Event>>, EventError> {
    Parser::default().list(list)
}

pub(super) fn malformed(event: &str, problem: impl Into<String>) -> EventError {
    EventError::Malformed { event: event.into(), problem: problem.into() }
}

impl Parser {
    pub fn list(&self, list: &str) -> Result<Vec<Vec<Event>>, EventError> {
        split_list(list).into_iter().map(|item| self.group(item)).collect()
    }

    fn group(&self, item: &str) -> Result<Vec<Event>, EventError> {
        let Some(inside) = item.strip_prefix('{') else { return Ok(vec![self.event(item)?]) };
        let (members, shared) = inside
            .split_once('}')
            .ok_or_else(|| malformed(item, "a group is written {a,b}; quote it for the shell"))?;
        if !shared.is_empty() && !shared.starts_with([':', '@']) {
            return Err(malformed(item, "only modifiers may follow a group, as in {a,b}:u"));
        }
        let events: Vec<_> = split_list(members)
            .into_iter()
            .map(|member| self.event(&format!("{member}{shared}")))
            .collect::<Result<_, _>>()?;
        if events.iter().any(|event| event.modifiers.cpus != events[0].modifiers.cpus) {
            return Err(malformed(item, "a group counts on one set of CPUs; write it as {a,b}@0-3"));
        }
        Ok(events)
    }

    pub fn event(&self, text: &str) -> Result<Event, EventError> {
        let text = text.trim();
        if text.contains(['{', '}']) || split_list(text).len() > 1 {
            return Err(malformed(text, "one event is expected here, and groups don't nest"));
        }
        let (before, after) = text.split_once('@').map_or((text, None), |(before, after)| (before, Some(after)));
        if before.is_empty() || before.starts_with(':') {
            return Err(malformed(text, "the name is missing; check for a stray comma"));
        }
        let Some(after) = after else { return self.resolve(text) };
        let (list, modifiers) = after.split_at(after.find(':').unwrap_or(after.len()));
        let cpus = host::cpus::parse(list).ok_or_else(|| malformed(text, "CPUs are listed as in cycles@0-3,8"))?;
        let mut event = self.resolve(&format!("{before}{modifiers}"))?;
        event.name = format!("{}@{list}", event.name);
        event.modifiers.cpus = Some(cpus);
        Ok(event)
    }
}

/// Splits at the commas that are outside `{...}` and `/.../`, and not in a CPU list.
pub fn split_list(list: &str) -> Vec<&str> {
    let mut items = Vec::new();
    let (mut start, mut in_braces, mut in_slashes, mut in_cpus) = (0, false, false, false);
    for (at, c) in list.char_indices() {
        // In a breakpoint, a slash introduces the length and has no closing slash.
        let is_breakpoint =
            || list[start..].trim_start().get(..4).is_some_and(|head| head.eq_ignore_ascii_case("mem:"));
        match c {
            '{' | '}' => in_braces = c == '{',
            _ if in_braces => {}
            '/' if !is_breakpoint() => in_slashes = !in_slashes,
            '@' => in_cpus = true,
            ',' if in_slashes || in_cpus && list[at + 1..].starts_with(|c: char| c.is_ascii_digit()) => {}
            ',' => {
                items.push(list[start..at].trim());
                (start, in_cpus) = (at + 1, false);
            }
            _ => {}
        }
    }
    items.push(list[start..].trim());
    items
}
