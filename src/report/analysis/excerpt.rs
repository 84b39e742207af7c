//! Which lines of a source file may be passed on for one function. Where in doubt, they are only the sampled ones.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// How many lines without samples are kept beside one with them.
const CONTEXT_LINES: u32 = 15;
/// A function's end is looked for up to this many lines after its last sample.
const FARTHEST_END: u32 = 500;

/// The `sampled` lines, and those near them in the function's own body. That begins at `declared`, unless this is 0.
pub fn excerpt(declared: u32, sampled: &BTreeSet<u32>, text: &[String]) -> BTreeSet<u32> {
    let start = if declared == 0 { sampled.first().copied().unwrap_or(0) } else { declared };
    let body = body(start, sampled, text).unwrap_or(start..=start);
    let near = |&line: &u32| line.saturating_sub(CONTEXT_LINES)..=line.saturating_add(CONTEXT_LINES);
    let context = sampled.iter().chain([&start]).flat_map(near).filter(|line| body.contains(line));
    context.chain(sampled.iter().copied()).filter(|&line| (1..=text.len()).contains(&(line as usize))).collect()
}

/// From `start` to the end of the first block after it, if a sample is in that block.
fn body(start: u32, sampled: &BTreeSet<u32>, text: &[String]) -> Option<RangeInclusive<u32>> {
    let last = *sampled.last()?;
    let lines = (start..=last.saturating_add(FARTHEST_END)).zip(text.get((start as usize).checked_sub(1)?..)?);
    let indent = |line: &str| line.len() - line.trim_start().len();
    let (mut depth, mut opening) = (0, None);
    for (number, line) in lines {
        let count =
            |brace: &str| line.matches(brace).count() as i64 - line.matches(&format!("'{brace}'")).count() as i64;
        (depth, opening) = (depth + count("{") - count("}"), opening.or((count("{") > 0).then_some(number)));
        // A brace in a string or under `#if` upsets the count, and then the indentation tells.
        let is_outdented =
            number >= last && line.trim_start().starts_with('}') && indent(line) <= indent(&text[start as usize - 1]);
        match opening {
            Some(opening) if depth <= 0 || is_outdented => {
                return sampled.range(opening..=number).next().map(|_| start..=number);
            }
            None if line.trim().is_empty() || line.trim_end().ends_with(';') => return None,
            _ => {}
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_line_of_another_function_is_kept() {
        let cases: [(u32, &[u32], &str, &[u32]); 9] = [
            (1, &[3], "int f()\n{\n  work();\n  return '}';\n} // f\nint g() {\n}", &[1, 2, 3, 4, 5]),
            (1, &[1], "int f() { work(); }\nint g() {\n}", &[1]),
            (1, &[1], "DEFINE(f)\nint g() {\n}", &[1]),
            (1, &[2], "int f() {\n  puts(\"{\");\n}\nint g() {\n}", &[1, 2, 3]),
            (1, &[2], "let f x =\n  work x\nlet g x =\n  x", &[1, 2]),
            (3, &[1, 4], "macro_rules! m { () => { work() } }\nfn g() {}\nfn f() {\n  m!();\n}", &[1, 3, 4, 5]),
            (0, &[1, 4], "int a = slow();\nint g() {\n}\nint b = slow();", &[1, 4]),
            (1, &[5], "void f() {\ncase 1: {\n}\ncase 2:\n  work();\n}\nint g;", &[1, 2, 3, 4, 5, 6]),
            (7, &[9], "short", &[]),
        ];
        for (declared, sampled, text, expected) in cases {
            let lines: Vec<_> = text.lines().map(String::from).collect();
            assert_eq!(
                Vec::from_iter(excerpt(declared, &sampled.iter().copied().collect(), &lines)),
                expected,
                "{text}"
            );
        }
    }
}
