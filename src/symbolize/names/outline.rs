//! The functions in a C, C++ or Rust source file and their lines, found by matching braces.

use std::ops::RangeInclusive;
use std::sync::LazyLock;

use regex_lite::Regex;

/// The text before a brace is looked at only this far back.
const LONGEST_HEADING: usize = 2000;
const DEEPEST_SCOPE: usize = 32;

#[derive(Debug)]
pub struct Function {
    /// `ns::Class::`, as far as the file shows it.
    pub scope: String,
    pub name: String,
    lines: RangeInclusive<u32>,
}

enum Block {
    Scope(String),
    /// With the line of its name.
    Function(String, u32),
    Other,
}

/// `None` also where two functions share the line, and neither is inside the other.
pub fn innermost(functions: &[Function], line: u32) -> Option<&Function> {
    let mut around = functions.iter().filter(|function| function.lines.contains(&line));
    let first = around.next()?;
    around.all(|outer| first.scope.starts_with(&format!("{}{}::", outer.scope, outer.name))).then_some(first)
}

/// Inner functions come before outer ones. There are none if the braces don't pair up, as `#if` can make them.
pub fn functions<'a>(lines: impl Iterator<Item = &'a [u8]>, is_rust: bool) -> Vec<Function> {
    let code = without_text(&String::from_utf8_lossy(&lines.collect::<Vec<_>>().join(&b'\n')), is_rust);
    let (mut functions, mut open) = (Vec::new(), Vec::new());
    let (mut line, mut start, mut brackets) = (1, 0, 0_u32);
    for (at, c) in code.char_indices() {
        match c {
            '\n' => line += 1,
            '(' | '[' => brackets += 1,
            ')' | ']' => brackets = brackets.saturating_sub(1),
            ';' if brackets == 0 => start = at + 1,
            '{' if brackets > 0 || open.len() > DEEPEST_SCOPE => open.push((Block::Other, brackets, start)),
            '{' => {
                let heading = &code[code.ceil_char_boundary(start.max(at.saturating_sub(LONGEST_HEADING)))..at];
                let is_in_code = open.iter().any(|(block, ..)| !matches!(block, Block::Scope(_)));
                let block = if is_rust { rust_block(heading, line) } else { cpp_block(heading, line, is_in_code) };
                open.push((block, 0, start));
            }
            '}' => {
                let Some((block, outer_brackets, outer_start)) = open.pop() else { return Vec::new() };
                // A brace in brackets, or that of `member{0}`, leaves a function's heading unfinished.
                let goes_on = matches!(block, Block::Other)
                    && (outer_brackets > 0 || !is_rust && code[at + 1..].trim_start().starts_with([',', '{']));
                (brackets, start) = (outer_brackets, if goes_on { outer_start } else { at + 1 });
                if let Block::Function(name, first) = block {
                    let (own_scope, name) = name.split_at(name.rfind("::").map_or(0, |at| at + 2));
                    let scopes = open.iter().filter_map(|(block, ..)| match block {
                        Block::Scope(name) | Block::Function(name, _) if !name.is_empty() => Some(format!("{name}::")),
                        _ => None,
                    });
                    let scope = scopes.collect::<String>() + own_scope;
                    functions.push(Function { scope, name: name.into(), lines: first..=line });
                }
            }
            _ => {}
        }
        if c == '{' {
            (start, brackets) = (at + 1, 0);
        }
    }
    if open.is_empty() { functions } else { Vec::new() }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

/// Without comments, literals and preprocessor lines, whose braces don't count. Every line keeps its number.
fn without_text(source: &str, is_rust: bool) -> String {
    const COMMON: &str = r#"//.*|(?s:/\*.*?\*/|"(?:[^"\\]|\\.)*")|'(?:[^'\\\n]|\\.\w*)'"#;
    static RUST: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r###"(?s:r##".*?"##|r#".*?"#|\br".*?")|{COMMON}"###)));
    static CPP: LazyLock<Regex> =
        LazyLock::new(|| pattern(&format!(r#"(?m:^[ \t]*#(?:\\\n|.)*)|(?s:R"\w*\(.*?\)\w*")|{COMMON}"#)));
    let line_ends = |found: &regex_lite::Captures<'_>| " ".to_owned() + &"\n".repeat(found[0].matches('\n').count());
    if is_rust { &RUST } else { &CPP }.replace_all(source, line_ends).into()
}

fn function(name: &str, rest_of_heading: &str, brace_line: u32) -> Block {
    Block::Function(name.into(), brace_line - rest_of_heading.matches('\n').count() as u32)
}

/// Without whatever is in angle brackets.
fn without_generics(heading: &str) -> String {
    let mut depth = 0_u32;
    let is_kept = |&c: &char| {
        let before = depth;
        depth = (depth + u32::from(c == '<')).saturating_sub(u32::from(c == '>'));
        before == 0 && depth == 0 || c == '\n'
    };
    heading.replace("->", "  ").chars().filter(is_kept).collect()
}

fn rust_block(heading: &str, line: u32) -> Block {
    static FUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\bfn\s+(\w+)"));
    static SCOPE: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"\b(?:mod|trait|impl(?:\s+[\w:]+\s+for)?)\s+(?:&\S*\s*|mut\s+|dyn\s+|\w+::)*(\w+)"));
    if let Some(name) = heading.contains("fn").then(|| FUNCTION.captures(heading)?.get(1)).flatten() {
        return function(name.as_str(), &heading[name.end()..], line);
    }
    let may_be_scope = ["mod", "trait", "impl"].iter().any(|word| heading.contains(word));
    let scope = may_be_scope.then(|| Some(SCOPE.captures(&without_generics(heading))?[1].to_owned()));
    scope.flatten().map_or(Block::Other, Block::Scope)
}

fn cpp_block(heading: &str, line: u32, is_in_code: bool) -> Block {
    static FUNCTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"((?:\w+::)*(?:operator\s*\(\)|~?\w+))\s*\("));
    static SCOPE: LazyLock<Regex> = LazyLock::new(|| {
        pattern(r"\b(?:namespace|class|struct|union|extern)\b(?:\s+[A-Z_]+\s)?\s*((?:\w+::)*\w*)[^(=]*$")
    });
    const NO_FUNCTIONS: [&str; 6] = ["__attribute__", "alignas", "decltype", "noexcept", "requires", "__declspec"];
    if is_in_code {
        return Block::Other;
    }
    let heading = without_generics(heading);
    let mut names = FUNCTION.captures_iter(&heading).filter_map(|found| found.get(1));
    let name = names.find(|name| !NO_FUNCTIONS.contains(&name.as_str()));
    // In a constructor's `: member{0}`, the brace follows a word.
    let is_initializer = || {
        let rest = heading.trim_end().trim_end_matches(|c: char| c.is_alphanumeric() || c == '_');
        rest.trim_end().ends_with([',', ':']) && !rest.ends_with("::")
    };
    match name {
        Some(name) if heading[..name.start()].contains('=') || is_initializer() => Block::Other,
        Some(name) => function(&name.as_str().replace(' ', ""), &heading[name.end()..], line),
        None => SCOPE.captures(&heading).map_or(Block::Other, |found| Block::Scope(found[1].into())),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line that ends in `// NAME` is in that function, and one with `// -` in none.
    fn assert_outline(source: &str, is_rust: bool) {
        let functions = functions(source.lines().map(str::as_bytes), is_rust);
        for (number, line) in (1..).zip(source.lines()) {
            let Some((_, expected)) = line.rsplit_once("// ") else { continue };
            let found = innermost(&functions, number).map(|function| format!("{}{}", function.scope, function.name));
            assert_eq!(found.as_deref().unwrap_or("-"), expected, "{line} in {functions:?}");
        }
    }

    #[test]
    fn rust() {
        let source = r##"
mod io { impl<'a, T: Fn() -> u8> Iterator for &'a mut app::Rows<T> where T: Copy {
    fn next(&mut self, _: [u8; 4]) // io::Rows::next
        -> impl Fn() {
        let _ = ('}', "\"}", r#"}"{"#); /* } */
        run(|x| { fn inner() { // io::Rows::next::inner
        } x
        }); // io::Rows::next
    }
} }
const N: u8 = { 1 }; // -
async fn a() {} fn b() {} // -
"##;
        assert_outline(source, true);
    }

    #[test]
    fn cpp() {
        let source = r#"
#define OPEN { \
    {
namespace app { namespace {
template <class T = int> struct Less final : Base<T> {
    Less(int a = {}) : b{a}, c(a) { // app::Less::Less
    }
    bool operator()(int) const { return '{'; } // app::Less::operator()
}; }
__attribute__((noinline)) std::vector<int> Table<int>::order(int m) { // app::Table::order
    if (m) sort([m](int a) {
        return R"(})"; // app::Table::order
    });
} }
auto global = make([](int) { return 1; }); // -
"#;
        assert_outline(source, false);
        assert_outline("#if A\nvoid f() {\n#else\nvoid g() { // -\n#endif\n}", false);
    }
}
