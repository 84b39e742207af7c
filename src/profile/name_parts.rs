//! A C++ or Rust name as people say it: its scopes and its last word, without arguments of any kind.

/// What follows a function's name in the name of a closure, lambda, async body or OpenMP body that is written in it.
const BODY_MARKS: [&str; 12] = [
    "::{{closure}}",
    "::{closure#",
    "::{async_",
    "::{coroutine#",
    "::{lambda",
    "::$_",
    "::'lambda",
    "::(anonymous class)::operator()",
    " [clone ._omp_",
    " [clone .omp_",
    "._omp_fn.",
    ".omp_outlined",
];
/// Types nest no deeper in the part of a Rust name that is kept.
const DEEPEST_TYPE: usize = 4;

/// The length of the `operator<<` or `->` that `rest` starts with, whose brackets aren't brackets.
pub fn operator_length(rest: &str) -> Option<usize> {
    const SYMBOLS: [&str; 13] = ["<=>", "<<=", ">>=", "->*", "<<", ">>", "<=", ">=", "->", "()", "[]", "<", ">"];
    if rest.starts_with("->") {
        return Some(2);
    }
    let symbol = rest.strip_prefix("operator")?;
    // Debug info writes `operator<` with its arguments as `operator<<char>`.
    if symbol.strip_prefix("<<").is_some_and(|after| after.starts_with(char::is_alphabetic)) {
        return Some("operator<".len());
    }
    Some("operator".len() + SYMBOLS.iter().find(|known| symbol.starts_with(**known))?.len())
}

/// The positions that are outside all brackets. An opening bracket is one of them.
fn outside_brackets(name: &str) -> impl Iterator<Item = usize> {
    let (mut depth, mut next) = (0_u32, 0);
    name.char_indices().filter_map(move |(at, c)| {
        let is_outside = (at >= next).then_some(depth == 0)?;
        match operator_length(&name[at..]) {
            Some(length) => next = at + length,
            None if matches!(c, '<' | '(' | '[' | '{') => depth += 1,
            None if matches!(c, '>' | ')' | ']' | '}') => depth = depth.saturating_sub(1),
            None => {}
        }
        is_outside.then_some(at)
    })
}

fn split_outside<'a>(name: &'a str, separator: &str) -> Option<(&'a str, &'a str)> {
    let at = outside_brackets(name).find(|&at| name[at..].starts_with(separator))?;
    Some((&name[..at], &name[at + separator.len()..]))
}

/// For a closure, a lambda, an async body or an OpenMP body: the name of the function that it is written in.
pub fn written_in(name: &str) -> Option<&str> {
    let is_mark = |&at: &usize| at > 0 && BODY_MARKS.iter().any(|mark| name[at..].starts_with(mark));
    outside_brackets(name).find(is_mark).map(|at| &name[..at])
}

/// Whether the name alone doesn't say whose body it is, as `{closure#0}` and `operator()` don't.
pub fn is_anonymous(name: &str) -> bool {
    ["{", "operator()", ".omp_"].iter().any(|start| name.starts_with(start))
        && !name.starts_with("{lambda}::operator()")
}

/// `["app", "Rows", "next"]` for `<app::Rows<T> as Iterator>::next`. It is never empty.
pub fn words(name: &str) -> Vec<&str> {
    let mut words = Vec::new();
    match name.strip_prefix("py::") {
        Some(python) => words.extend(python.split(':').next().unwrap_or_default().split('.')),
        None => add_words(name, DEEPEST_TYPE, &mut words),
    }
    words.dedup_by(|next, last| *next == "operator()" && *last == "{lambda}");
    if written_in(name).is_some_and(|owner| name[owner.len()..].contains(" [clone .")) && name.contains("omp_") {
        words.push("{omp}");
    }
    if words.is_empty() { vec![name] } else { words }
}

fn add_words<'a>(mut rest: &'a str, depth: usize, words: &mut Vec<&'a str>) {
    let first = words.len();
    while !rest.is_empty() {
        let part;
        (part, rest) = split_outside(rest, "::").unwrap_or((rest, ""));
        match part.strip_prefix('<').and_then(|inner| inner.strip_suffix('>')) {
            Some(inner) if depth > 0 && (words.len() == first || inner.starts_with("impl ")) => {
                words.truncate(first);
                add_words(implementing_type(inner), depth - 1, words);
            }
            Some(_) => {}
            None if part == "(anonymous namespace)" => {}
            None if ["{lambda", "$_", "'lambda"].iter().any(|start| part.starts_with(start)) => words.push("{lambda}"),
            None => words.push(without_arguments(part)),
        }
    }
}

/// `T` of `T as Trait` and of `impl Trait for &T`.
fn implementing_type(inner: &str) -> &str {
    let mut found = match inner.strip_prefix("impl ") {
        Some(rest) => split_outside(rest, " for ").map_or(rest, |(_, found)| found),
        None => split_outside(inner, " as ").map_or(inner, |(found, _)| found),
    };
    for prefix in ["&", "*const ", "*", "mut ", "dyn "] {
        found = found.trim_start_matches(prefix);
    }
    found
}

fn without_arguments(part: &str) -> &str {
    let opens_arguments = |&at: &usize| {
        // Go's `main.(*Rows).next` has brackets in its name.
        at > 0 && part[at..].starts_with(['<', '(', '[']) && !part[..at].ends_with('.')
    };
    outside_brackets(part).find(opens_arguments).map_or(part, |at| part[..at].trim_end())
}

/// All of [`words`] as one name.
pub fn plain(name: &str) -> String {
    words(name).join("::")
}

/// `name` in at most `width` characters. It loses its arguments first, then its scopes from the left, and then its end.
pub fn fitted(name: &str, width: usize) -> String {
    let fits = |text: &str| text.chars().count() <= width;
    if fits(name) {
        return name.into();
    }
    let (words, more) = match super::folded_names::split(name) {
        Some((twins, _)) => (words(twins[0]), " or …"),
        None => (words(name), ""),
    };
    // A closure keeps the name of its function.
    let last = words.iter().rposition(|word| !word.starts_with('{')).unwrap_or(0);
    let from = |first: usize| words[first..].join("::") + more;
    let first = last.saturating_sub(width / 2);
    (first..=last)
        .map(from)
        .find(|text| fits(text))
        .unwrap_or_else(|| from(last).chars().take(width.saturating_sub(1)).chain((width > 0).then_some('…')).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_said_without_its_arguments() {
        for (name, said) in [
            ("geo::Grid<a::b<c> >::fill[abi:cxx11](int, d::e) const", "geo::Grid::fill"),
            ("<&mut app::Rows<T> as core::Iterator>::next", "app::Rows::next"),
            ("core::range::<impl core::Iterator for core::Range<A>>::next", "core::Range::next"),
            ("app::parse::<u8>::{closure#0}", "app::parse::{closure#0}"),
            ("(anonymous namespace)::f(int)::{lambda(a::b)#1}::operator()(a::b) const", "f::{lambda}"),
            ("std::operator<< <char>(std::ostream&)", "std::operator<<"),
            ("std::operator<<char, std::allocator<char> >", "std::operator<"),
            ("Less::operator()(int)", "Less::operator()"),
            ("total(int) [clone ._omp_fn.0]", "total::{omp}"),
            ("py::Encoder.encode:/lib/json/encoder.py", "Encoder::encode"),
            ("main.(*Rows).next", "main.(*Rows).next"),
            ("[truncated]", "[truncated]"),
        ] {
            assert_eq!(plain(name), said);
        }
    }

    #[test]
    fn a_body_is_written_in_its_function_and_an_argument_is_not() {
        for name in [
            "f::{{closure}}::{{closure}}",
            "f::{async_fn#0}",
            "f::$_1::operator()() const",
            "f::{lambda}::operator()",
            "f [clone .omp_outlined]",
            "f._omp_fn.0",
        ] {
            assert_eq!(written_in(name), Some("f"));
        }
        assert_eq!(written_in("A::operator<(A)::{lambda()#1}::operator()"), Some("A::operator<(A)"));
        assert_eq!(["std::sort<f()::{lambda()#1}>(int)", ".omp_outlined."].map(written_in), [None; 2]);
    }

    #[test]
    fn a_name_loses_its_scope_before_its_last_word() {
        let fitted = |width| fitted("app::Table<int>::order(int)::{lambda()#1}::operator()()", width);
        assert_eq!(
            [30, 25, 15, 8].map(fitted),
            ["app::Table::order::{lambda}", "Table::order::{lambda}", "order::{lambda}", "order::…"]
        );
    }
}
