//! Matches what users type against known event names.

/// Normalizes a name, so that spellings that differ in letter case or punctuation are equal.
pub fn folded(name: &str) -> String {
    name.trim().to_ascii_lowercase().replace('_', "-")
}

/// The same for a name without modifiers, whose mask may follow a colon or a dot.
pub fn simplified(name: &str) -> String {
    folded(name).replace(':', ".")
}

/// The position of `wanted` among `names`, or of the only name that is `wanted` with modifiers.
pub fn position_of<'a>(names: impl Iterator<Item = &'a str> + Clone, wanted: &str) -> Option<usize> {
    let loose = folded(wanted);
    let has_modifiers = |name: &str| folded(name).strip_prefix(&loose).is_some_and(|rest| rest.starts_with([':', '@']));
    let exact =
        names.clone().position(|name| name == wanted).or_else(|| names.clone().position(|name| folded(name) == loose));
    exact.or_else(|| {
        let mut modified = names.enumerate().filter(|(_, name)| has_modifiers(name));
        modified.next().filter(|_| modified.next().is_none()).map(|(index, _)| index)
    })
}

/// Up to three of `candidates` that `typed` may have meant.
pub fn nearest(typed: &str, candidates: impl Iterator<Item = String>) -> Vec<String> {
    let typed = simplified(typed);
    let similarity = |name: &str| strsim::normalized_damerau_levenshtein(&typed, &simplified(name));
    let mut scored: Vec<_> =
        candidates.map(|name| (similarity(&name), name)).filter(|(score, _)| *score >= 0.5).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.cmp(&b.1)));
    scored.dedup();
    let best = scored.first().map_or(0.0, |(score, _)| *score);
    scored.into_iter().take(3).filter(|(score, _)| *score >= best - 0.12).map(|(_, name)| name).collect()
}
