//! Shorter forms of a C++ or Rust name.

use crate::profile::folded_names;
use crate::profile::name_parts::operator_length;

/// Paths inside brackets lose their qualifiers in every form. The forms differ in how many levels
/// of template arguments they keep, and the last also drops the parameters.
const FORMS: [(usize, bool); 5] = [(usize::MAX, true), (2, true), (1, true), (0, true), (0, false)];

/// Ever shorter forms of `name`, itself first.
pub fn forms(name: &str) -> Vec<String> {
    let mut forms = vec![name.to_owned()];
    if let Some((twins, more)) = folded_names::split(name) {
        forms.extend(folded_forms(&twins, more));
    } else if name.starts_with("py::") {
        // In CPython's `py::<module>:/app/main.py`, the brackets are part of the name.
    } else if name.contains("::") || name.ends_with(')') {
        forms.extend(FORMS.iter().filter_map(|&(levels, with_parameters)| shorten(name, levels, with_parameters)));
    }
    forms.dedup();
    forms
}

/// Shortens all the names, then shows two, and then one. It never shows names that have come to look the same.
fn folded_forms(twins: &[&str], more: usize) -> Vec<String> {
    let mut forms = Vec::new();
    for count in [twins.len(), 2, 1].into_iter().filter(|&count| count <= twins.len()) {
        for (levels, with_parameters) in FORMS {
            let short = |twin: &&str| shorten(twin, levels, with_parameters).unwrap_or_else(|| twin.to_string());
            let shown: Vec<_> = twins[..count].iter().map(short).collect();
            let form = folded_names::join(&shown, more.saturating_add(twins.len() - count));
            if (1..count).all(|index| !shown[..index].contains(&shown[index])) && !forms.contains(&form) {
                forms.push(form);
            }
        }
    }
    forms
}

/// What follows the `[abi:cxx11]` that `rest` starts with.
fn after_abi_tag(rest: &str) -> Option<&str> {
    rest.strip_prefix("[abi:")?.trim_start_matches(|c: char| c.is_alphanumeric() || c == '_').strip_prefix(']')
}

/// A bracket, `::`, `->` or `operator`. All else is copied or dropped in runs.
fn may_start_a_token(byte: u8) -> bool {
    matches!(byte, b'<' | b'>' | b'(' | b')' | b'[' | b':' | b'-' | b'o')
}

/// `None` if the brackets don't pair up.
fn shorten(name: &str, levels: usize, with_parameters: bool) -> Option<String> {
    const ANONYMOUS: &str = "(anonymous namespace)::";
    let mut short = String::with_capacity(name.len().min(256));
    // For each open bracket: whether it starts template arguments, and whether its content is dropped.
    let mut open: Vec<(bool, bool)> = Vec::new();
    let (mut level, mut dropping) = (0, 0);
    let mut rest = name;
    while let Some(c) = rest.chars().next() {
        let mut length = c.len_utf8();
        let was_dropping = dropping > 0;
        let plain = rest.bytes().position(may_start_a_token).unwrap_or(rest.len());
        if plain > 0 {
            length = plain;
        } else if let Some(operator) = operator_length(rest) {
            length = operator;
        } else if let Some(after) = rest.strip_prefix(ANONYMOUS).or_else(|| after_abi_tag(rest)) {
            rest = after;
            continue;
        } else if c == '<' || c == '(' {
            // Rust's `<Type as Trait>::method` opens with a bracket too.
            let is_arguments = c == '<' && rest.len() < name.len() && !rest.starts_with("<impl ");
            level += usize::from(is_arguments);
            let is_dropped =
                if c == '(' { !with_parameters && !rest.starts_with("()") } else { is_arguments && level > levels };
            open.push((is_arguments, is_dropped));
            dropping += usize::from(is_dropped);
        } else if c == '>' || c == ')' {
            let (is_arguments, is_dropped) = open.pop()?;
            level -= usize::from(is_arguments);
            dropping -= usize::from(is_dropped);
            if is_dropped && dropping == 0 {
                short.push('…');
            }
            short.truncate(short.trim_end().len());
        } else if rest.starts_with("::") && !open.is_empty() && dropping == 0 && !rest.starts_with("::{") {
            let kept = short.trim_end_matches(|c: char| c.is_alphanumeric() || c == '_').len();
            if kept < short.len() {
                short.truncate(kept);
                rest = &rest[2..];
                continue;
            }
        }
        if !was_dropping || dropping == 0 {
            short += &rest[..length];
        }
        rest = &rest[length..];
    }
    open.is_empty().then_some(short)
}

#[cfg(test)]
mod tests {
    use super::forms;

    #[test]
    fn a_template_loses_detail_step_by_step() {
        let name = "std::vector<std::pair<int, app::Row>, std::allocator<int> >::insert(app::Row const&)";
        let expected = [
            name,
            "std::vector<pair<int, Row>, allocator<int>>::insert(Row const&)",
            "std::vector<pair<…>, allocator<…>>::insert(Row const&)",
            "std::vector<…>::insert(Row const&)",
            "std::vector<…>::insert(…)",
        ];
        assert_eq!(forms(name), expected);
    }

    #[test]
    fn a_trait_method_keeps_its_type_and_trait() {
        let name = "<alloc::vec::Vec<T,A> as core::ops::drop::Drop>::drop";
        assert_eq!(forms(name).last().unwrap(), "<Vec<…> as Drop>::drop");
    }

    #[test]
    fn operators_are_not_brackets() {
        assert_eq!(forms("a::operator<< <int>(b::c&)").last().unwrap(), "a::operator<< <…>(…)");
        assert_eq!(forms("(anonymous namespace)::f::operator()(int) const").last().unwrap(), "f::operator()(…) const");
    }

    #[test]
    fn folded_code_shows_fewer_names_and_counts_the_rest() {
        let expected = [
            "a::drop<b::X> or a::drop<b::Y> or a::drop<b::Z> or 4 more",
            "a::drop<X> or a::drop<Y> or a::drop<Z> or 4 more",
            "a::drop<X> or a::drop<Y> or 5 more",
            "a::drop<X> or 6 more",
            "a::drop<…> or 6 more",
        ];
        assert_eq!(forms(expected[0]), expected);
    }

    #[test]
    fn other_text_is_left_alone() {
        assert_eq!(forms("odd::name>("), ["odd::name>("]);
    }
}
