//! Numbers and untrusted names as text for people. Notes, formats and messages all use these.

use std::borrow::Cow;
use std::fmt::Write;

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

/// Quotes a word for a shell, if it needs that.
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

/// One line as several of at most `width` characters, broken between clauses where possible. Later ones are indented.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    const INDENT: &str = "      ";
    let (mut lines, mut rest, mut indent) = (Vec::new(), text, "");
    while let Some((limit, _)) = rest.char_indices().nth(width - indent.len()) {
        let within = &rest[..rest.ceil_char_boundary(limit + 1)];
        let after = |mark: &str| within.rfind(mark).map(|at| at + mark.len() - 1).filter(|&at| at > limit / 3);
        let end = [" > ", "; ", ": ", ", ", " "].into_iter().find_map(after).unwrap_or(limit);
        lines.push(format!("{indent}{}", &rest[..end]));
        (rest, indent) = (rest[end..].trim_start_matches(' '), INDENT);
    }
    lines.push(format!("{indent}{rest}"));
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(printable("a\x1b[2J\n\u{9b}é\u{202e}"), "a\\x1b[2J\\x0a\\u{9b}é\\u{202e}");
    }

    #[test]
    fn a_line_is_broken_between_its_clauses() {
        assert_eq!(
            wrapped("it was lost, twice; try --via signal", 30),
            ["it was lost, twice;", "      try --via signal"]
        );
        assert_eq!(wrapped(&"é".repeat(25), 20), ["é".repeat(20), format!("      {}", "é".repeat(5))]);
    }

    #[test]
    fn digits_are_grouped() {
        assert_eq!([0, 999, 1000, 1_234_567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
    }
}
