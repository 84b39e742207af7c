//! Which lines of a source file to show for one function.

use std::collections::BTreeSet;

/// How many lines without samples are shown beside one with them.
const CONTEXT_LINES: u32 = 15;
/// The function's end is looked for up to this many lines after its last sample.
const FARTHEST_END: u32 = 500;

/// The lines near `anchors`, from the first of them to where the function seems to end.
pub fn surroundings(anchors: &BTreeSet<u32>, text: &[String]) -> BTreeSet<u32> {
    let Some((&first, &last)) = anchors.first().zip(anchors.last()) else { return BTreeSet::new() };
    let line = |number: u32| text.get((number as usize).checked_sub(1)?).map(|line| line.trim_end());
    let indent = |number: u32| line(number).map_or(0, |line| line.len() - line.trim_start().len());
    let closes = |line: &str| line.trim_start().starts_with('}') || line.trim_end_matches(';').ends_with('}');
    let opened = |line: &str| line.matches('{').count() as i64 - line.matches('}').count() as i64;
    // Braces in strings and under `#if` upset the count, and unusual layouts the indentation, so either sign will do.
    let mut depth: i64 = (first..last).map_while(line).map(opened).sum();
    let is_end = |&number: &u32| {
        depth += line(number).map_or(0, opened);
        depth <= 0 || line(number).is_some_and(closes) && indent(number) <= indent(first)
    };
    // What follows a function without a visible end may be another one, which isn't ours to show.
    let end = (last..=last.saturating_add(FARTHEST_END)).find(is_end).unwrap_or(last);
    let near = |&anchor: &u32| anchor.saturating_sub(CONTEXT_LINES)..=anchor.saturating_add(CONTEXT_LINES);
    let context =
        anchors.iter().flat_map(near).filter(|&number| (first..=end).contains(&number) && line(number).is_some());
    context.chain(anchors.iter().copied()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shown(anchors: &[u32], text: &str) -> Vec<u32> {
        let text: Vec<_> = text.lines().map(String::from).collect();
        surroundings(&anchors.iter().copied().collect(), &text).into_iter().collect()
    }

    #[test]
    fn the_next_function_is_never_shown() {
        assert_eq!(shown(&[1, 2], "int f() {\n  work();\n  return 0;\n} // f\nint g() {\n}"), [1, 2, 3, 4]);
        assert_eq!(shown(&[1], "int f() { work(); }\nint g() {\n}"), [1]);
        assert_eq!(shown(&[1], "DEFINE(f)\nint g() {\n}"), [1]);
        assert_eq!(shown(&[1, 2], "int f() {\n  puts(\"{\");\n}\nint g() {\n}"), [1, 2, 3]);
        assert_eq!(shown(&[1, 2], "let f x =\n  work x\nlet g x =\n  x"), [1, 2]);
    }
}
