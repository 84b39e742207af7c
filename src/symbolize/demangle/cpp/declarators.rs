//! Builds what follows a type's name, such as the ` const (&) [3]` of `char const (&) [3]`, from the outside in.

/// Puts `modifier` before `declarator`. A template argument may already be constant or a reference.
pub fn modified(modifier: &str, declarator: &str) -> String {
    let (qualifiers, rest) = split_qualifiers(declarator);
    match modifier {
        "&" | "&&" if rest.starts_with("&&") => format!("{modifier}{}", &rest[2..]),
        "&" | "&&" if rest.starts_with('&') => rest.into(),
        "&" | "&&" => format!("{modifier}{rest}"),
        _ if qualifiers.contains(modifier) => declarator.into(),
        _ => format!("{modifier}{declarator}"),
    }
}

/// An array's qualifiers are those of its elements.
pub fn array(length: &str, declarator: &str) -> String {
    let (qualifiers, outer) = split_qualifiers(declarator);
    let is_in_array = outer.ends_with(']') && outer.starts_with(' ');
    let outer = if is_in_array { outer.into() } else { bracketed(outer) + " " };
    format!("{qualifiers}{outer}[{length}]")
}

pub fn function(signature: &str, declarator: &str) -> String {
    let outer = bracketed(split_qualifiers(declarator).1);
    format!("{}{signature}", if outer.is_empty() { " " } else { &outer })
}

/// The ` const` and ` volatile` at the start, and the rest.
fn split_qualifiers(declarator: &str) -> (&str, &str) {
    let mut rest = declarator;
    let is_word_end = |after: &&str| !after.starts_with(|c: char| c.is_alphanumeric() || c == '_');
    while let Some(after) = rest.strip_prefix(" const").or(rest.strip_prefix(" volatile")).filter(is_word_end) {
        rest = after;
    }
    declarator.split_at(declarator.len() - rest.len())
}

fn bracketed(declarator: &str) -> String {
    if declarator.is_empty() { String::new() } else { format!(" ({})", declarator.trim_start()) }
}
