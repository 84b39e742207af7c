//! What each function is called in a report. Different functions never look the same.

use rustc_hash::{FxHashMap, FxHashSet};

use super::shorten;
use crate::profile::{FunctionId, Profile, Table, last_parts, name_parts};

const COMFORTABLE_LENGTH: usize = 60;
/// If it takes a longer name than this to tell two functions apart, they are numbered instead.
const LONGEST_NAME: usize = 130;

pub struct FunctionNames {
    /// Two of these are equal only if the full names are.
    names: Table<FunctionId, String>,
    /// The suffix that tells a function from others of its name in its module, such as ` (a.c)`.
    qualifiers: Table<FunctionId, String>,
}

impl FunctionNames {
    pub fn new(profile: &Profile, full_names: bool) -> Self {
        let full = || profile.functions.iter().map(|function| function.name.as_str());
        let short = if full_names { FxHashMap::default() } else { shortened(full()) };
        let names = full().map(|name| short.get(name).map_or(name, String::as_str).to_owned()).collect();
        Self { names, qualifiers: qualifiers(profile) }
    }

    pub fn name(&self, function: FunctionId) -> &str {
        &self.names[function]
    }

    /// The suffix of [`Self::qualified`].
    pub fn qualifier(&self, function: FunctionId) -> &str {
        &self.qualifiers[function]
    }

    pub fn qualified(&self, function: FunctionId) -> String {
        format!("{}{}", self.name(function), self.qualifiers[function])
    }
}

/// A shorter name for each long one. Different names stay different.
fn shortened<'a>(names: impl Iterator<Item = &'a str>) -> FxHashMap<&'a str, String> {
    let (mut long, short): (Vec<_>, Vec<_>) = names.partition(|name| name.len() > COMFORTABLE_LENGTH);
    long.sort_unstable();
    long.dedup();
    let forms: Vec<_> = long.iter().map(|name| shorten::forms(name)).collect();
    let mut uses: FxHashMap<&str, usize> = short.into_iter().map(|name| (name, 1)).collect();
    forms.iter().flatten().for_each(|form| *uses.entry(form).or_default() += 1);

    let mut numbers: FxHashMap<&str, usize> = FxHashMap::default();
    let mut chosen = FxHashMap::default();
    for (name, forms) in long.iter().zip(&forms) {
        let unique = || forms.iter().filter(|form| uses[form.as_str()] == 1);
        let fits = |form: &&String| form.chars().count() <= COMFORTABLE_LENGTH;
        let shortest = &forms[forms.len() - 1];
        let is_short_enough = |form: &&String| form.chars().count() <= LONGEST_NAME || *form == shortest;
        let short =
            unique().find(fits).or(unique().next_back().filter(is_short_enough)).cloned().unwrap_or_else(|| {
                let number = numbers.entry(shortest).or_default();
                *number += 1;
                format!("{shortest} #{number}")
            });
        chosen.insert(*name, short);
    }
    chosen
}

fn qualifiers(profile: &Profile) -> Table<FunctionId, String> {
    let mut namesakes: FxHashMap<_, Vec<FunctionId>> = FxHashMap::default();
    for (index, function) in profile.functions.entries() {
        namesakes.entry((function.name.as_str(), profile.modules[function.module].name())).or_default().push(index);
    }
    let mut qualifiers = profile.functions.map(|function| {
        // Debug info that has only lines gives names such as `next`, and then the place says whose they are.
        let (name, file) = (&function.name, last_parts(&profile.files[function.file], 1));
        let is_bare = name_parts::is_anonymous(name) || file.ends_with(".rs") && name_parts::words(name).len() == 1;
        if is_bare && function.line != 0 { format!(" ({file}:{})", function.line) } else { String::new() }
    });
    for group in namesakes.into_values().filter(|group| group.len() > 1) {
        let place = |index: FunctionId, path_parts: usize, with_line: bool| {
            let function = &profile.functions[index];
            let file = last_parts(profile.file(function.file)?, path_parts);
            Some(if with_line { format!(" ({file}:{})", function.line) } else { format!(" ({file})") })
        };
        let by_place = |(path_parts, with_line)| {
            let places: Vec<_> =
                group.iter().map(|&index| place(index, path_parts, with_line)).collect::<Option<_>>()?;
            (places.iter().collect::<FxHashSet<_>>().len() == group.len()).then_some(places)
        };
        let numbered = || (1..=group.len()).map(|number| format!(" (#{number})")).collect();
        let distinct = [(1, false), (2, false), (1, true)].into_iter().find_map(by_place).unwrap_or_else(numbered);
        group.iter().zip(distinct).for_each(|(&index, qualifier)| qualifiers[index] = qualifier);
    }
    qualifiers
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn instances_of_one_template_keep_what_differs() {
        let name = |element| {
            format!("library::containers::sorted_table<library::detail::{element}, library::policy<1> >::insert(int)")
        };
        let (first, second) = (name("Row"), name("Key"));
        let chosen = shortened([first.as_str(), second.as_str()].into_iter());
        assert_eq!(chosen[first.as_str()], "library::containers::sorted_table<Row, policy<…>>::insert(int)");
        assert_eq!(
            shortened([first.as_str()].into_iter())[first.as_str()],
            "library::containers::sorted_table<…>::insert(int)"
        );
    }

    proptest! {
        #[test]
        fn different_names_get_different_short_names(names in prop::collection::btree_set("n::f<(a::|b::|x{70}::){1,3}[ab](<[ab]>)?>\\((a|b::a|y{70})\\)", 1..20)) {
            let short = shortened(names.iter().map(String::as_str));
            let chosen: FxHashSet<_> = names.iter().map(|name| short.get(name.as_str()).unwrap_or(name)).collect();
            prop_assert_eq!(chosen.len(), names.len());
        }
    }
}
