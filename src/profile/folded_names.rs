//! The name of code that several identical functions were folded into: `add or sum or 3 more`.

const SEPARATOR: &str = " or ";
/// The most names that one lists.
pub const MOST_NAMES: usize = 8;

/// `more` is the number of functions that aren't among `names`.
pub fn join(names: &[String], more: usize) -> String {
    let listed = names.join(SEPARATOR);
    if more == 0 { listed } else { format!("{listed}{SEPARATOR}{more} more") }
}

/// What [`join`] was given, or `None` for the name of a single function.
pub fn split(name: &str) -> Option<(Vec<&str>, usize)> {
    let (listed, last) = name.rsplit_once(SEPARATOR)?;
    let more = last.strip_suffix(" more").and_then(|count| count.parse().ok());
    let names = if more.is_some() { listed } else { name };
    Some((names.splitn(MOST_NAMES, SEPARATOR).collect(), more.unwrap_or(0)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_joined_name_splits_into_its_parts() {
        for (names, more) in [(vec!["add", "operator|(A, A)"], 0), (vec!["add"], 12)] {
            let owned: Vec<_> = names.iter().map(|name| name.to_string()).collect();
            assert_eq!(split(&join(&owned, more)), Some((names, more)));
        }
        assert_eq!(split("add_or_sum"), None);
    }
}
