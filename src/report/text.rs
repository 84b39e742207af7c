//! Numbers and untrusted names as text for people.

use std::borrow::Cow;
use std::fmt::Write;

use crate::profile::EventInfo;

/// Escapes whatever a terminal would act on, XML forbids, or a line-based reader takes for a line's end.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe = |c: char| {
        c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        let _ = match c {
            _ if !is_unsafe(c) => escaped.write_char(c),
            '\0'..='\x7f' => write!(escaped, "\\x{:02x}", u32::from(c)),
            _ => write!(escaped, "\\u{{{:x}}}", u32::from(c)),
        };
    }
    escaped.into()
}

/// `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let groups: Vec<_> = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy).collect();
    groups.join(",")
}

/// `1 sample`, `2,403 samples`.
pub fn counted(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

pub fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

/// Seconds or a count, without the unit, as precise as suits a part of `total`.
pub fn amount(event: &EventInfo, weight: u64, total: u64) -> String {
    match total {
        _ if !event.is_time() => grouped(weight),
        0..1_000_000_000 => format!("{:.3}", weight as f64 / 1e9),
        _ => format!("{:.2}", weight as f64 / 1e9),
    }
}

pub fn unit(event: &EventInfo) -> &'static str {
    if event.is_time() { "seconds" } else { "count" }
}

/// The line that ends a list of which `hidden` rows were left out.
pub fn more_rows(hidden: usize, noun: &str) -> String {
    if hidden == 0 { String::new() } else { format!("\n{}; -n 0 shows all\n", counted(hidden as u64, noun)) }
}

/// A word as a shell needs it.
pub fn quoted(word: &str) -> Cow<'_, str> {
    let is_plain = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-+=/.,:@%".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', "'\\''")).into() }
}

/// The start of a command, safe to print.
pub fn command_line(words: &[String]) -> String {
    let words: Vec<_> = words.iter().map(|word| quoted(word)).collect();
    printable(&clipped(&words.join(" "), 60)).into()
}

/// At most `width` characters of `text`.
pub fn clipped(text: &str, width: usize) -> Cow<'_, str> {
    if text.chars().count() <= width {
        return text.into();
    }
    text.chars().take(width.saturating_sub(1)).chain(['…']).collect::<String>().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}é\u{202e}"), "a\\x1b[2J\\x0a\\u{9b}é\\u{202e}");
    }

    #[test]
    fn digits_are_grouped() {
        assert_eq!([0, 999, 1000, 1_234_567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
    }
}
