//! Which functions a user means by a name.

use super::{folded_names, name_parts};

/// `FUNCTION`, or `PLACE:FUNCTION` where the place is a source file or a module.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Query {
    pub text: String,
    place: Option<String>,
    name: String,
}

/// How well a name fits, the best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    Exact,
    /// Parameters or template arguments were left out, or the other names of folded code.
    Bare,
    /// Outer scopes were left out too.
    Inner,
    /// It is a helper that the compiler made for the function, such as its `[clone .resolver]`.
    Helper,
}

impl Query {
    pub fn new(text: &str) -> Self {
        let text = text.trim();
        let is_place = |(place, name): &(&str, &str)| !name.starts_with(':') && !place.contains(['<', '(', '[', '{']);
        let (place, name) =
            text.split_once(':').filter(is_place).map_or((None, text), |(place, name)| (Some(place), name));
        Self { text: text.into(), place: place.map(String::from), name: without_whitespace(name) }
    }

    pub fn has_place(&self) -> bool {
        self.place.is_some()
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// A word that every matching symbol contains, however it is mangled. It may be empty.
    pub fn keyword(&self) -> String {
        let typed = &self.text[self.place.as_ref().map_or(0, |place| place.len() + 1)..];
        let bare = without_brackets(typed);
        let first = bare.split_whitespace().next().unwrap_or_default();
        let word = first.rsplit(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or_default();
        if self.name.contains("operator") { String::new() } else { word.into() }
    }

    /// `places` are the paths of the function's module and source file.
    pub fn fit(&self, name: &str, places: &[&str]) -> Option<Fit> {
        let is_at = |place: &str, path: &str| {
            let file = path.rsplit('/').next().unwrap_or_default();
            path.strip_suffix(place).is_some_and(|rest| rest.is_empty() || rest.ends_with('/'))
                || file.strip_prefix(place).is_some_and(|rest| rest.starts_with(['.', '-']))
        };
        if self.place.as_ref().is_some_and(|place| !places.iter().any(|path| is_at(place, path))) {
            return None;
        }
        match folded_names::split(name) {
            _ if without_whitespace(name) == self.name => Some(Fit::Exact),
            None if name.contains(" [clone .") => self.fit_one(name).and(Some(Fit::Helper)),
            None => self.fit_one(name),
            Some((twins, _)) => Some(twins.iter().filter_map(|twin| self.fit_one(twin)).min()?.max(Fit::Bare)),
        }
    }

    fn fit_one(&self, name: &str) -> Option<Fit> {
        // A body isn't its function, although both are said alike.
        let said = if name_parts::written_in(name).is_some() { name.into() } else { name_parts::plain(name) };
        let (name, said) = (without_whitespace(name), without_whitespace(&said));
        let unparameterized = without_parameters(&name);
        let forms = [name.as_str(), unparameterized, &without_module(without_brackets(unparameterized)), &said];
        match forms.iter().position(|form| *form == self.name) {
            Some(0) => Some(Fit::Exact),
            Some(_) => Some(Fit::Bare),
            None => {
                let is_scope = |scope: &str| scope.ends_with("::") || scope.ends_with('.') && !self.name.is_empty();
                let is_inner = |form: &&str| form.strip_suffix(&self.name).is_some_and(is_scope);
                forms.iter().any(is_inner).then_some(Fit::Inner)
            }
        }
    }
}

/// The candidates that fit best.
pub fn best<T>(candidates: impl Iterator<Item = (Fit, T)>) -> Vec<T> {
    let candidates: Vec<_> = candidates.collect();
    let best = candidates.iter().map(|(fit, _)| *fit).min();
    candidates.into_iter().filter(|(fit, _)| Some(*fit) == best).map(|(_, candidate)| candidate).collect()
}

/// Up to three of `names` that `typed` may have meant, as they would be typed. Of equally near ones the first win.
pub fn similar<'a>(typed: &str, names: impl Iterator<Item = &'a str>) -> Vec<String> {
    const LONGEST_COMPARED: usize = 200;
    let typed = name_parts::plain(typed).to_lowercase();
    let depth = typed.split("::").count();
    let scored = |name: &str| {
        let words = name_parts::words(name_parts::written_in(name).unwrap_or(name));
        let last = |count: usize| words[words.len().saturating_sub(count)..].join("::");
        let compared = last(depth).to_lowercase();
        let length = compared.len().max(typed.len());
        let has_it = typed.len() > 2 && compared.contains(&typed);
        let score = (length <= LONGEST_COMPARED).then(|| strsim::normalized_damerau_levenshtein(&typed, &compared))?;
        Some((if has_it { score.max(0.7) } else { score }, last(depth.max(2)))).filter(|(score, _)| *score >= 0.6)
    };
    let mut scored: Vec<_> = names.filter_map(scored).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    let (best, mut seen) = (scored.first().map_or(0.0, |(score, _)| *score), std::collections::HashSet::new());
    let near = scored.into_iter().filter(|(score, name)| *score >= best - 0.15 && seen.insert(name.clone()));
    near.map(|(_, name)| name).take(3).collect()
}

/// `ns::f` for `ns::f(int) const`.
pub fn without_parameters(name: &str) -> &str {
    let Some(end) = name.rfind(')').filter(|&end| !name[end..].contains([':', '>', '}'])) else { return name };
    let mut depth = 0;
    let start = name[..=end].rfind(|c| {
        depth += i32::from(c == ')') - i32::from(c == '(');
        depth == 0
    });
    &name[..start.unwrap_or(name.len())]
}

fn without_whitespace(name: &str) -> String {
    name.split_whitespace().collect()
}

/// `geo::area` for `geo::area@shapes`, which is in a C++ module.
fn without_module(name: String) -> String {
    if name.ends_with("@plt") || name.contains('/') {
        return name;
    }
    name.split("::").map(|part| part.split_once('@').map_or(part, |(word, _)| word)).collect::<Vec<_>>().join("::")
}

/// Without whatever is in angle, round or square brackets.
fn without_brackets(name: &str) -> String {
    let mut depth = 0_u32;
    let is_outside = |&c: &char| {
        let before = depth;
        depth = (depth + u32::from("<([".contains(c))).saturating_sub(u32::from(">)]".contains(c)));
        before == 0 && depth == 0
    };
    name.chars().filter(is_outside).collect::<String>().replace("::::", "::").trim_end_matches("::").into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_may_leave_out_parameters_arguments_and_scopes() {
        let fit = |text| {
            Query::new(text).fit("geo::Grid<int>::fill(int, char*) const", &["/lib/libgeo.so.1", "src/grid.cpp"])
        };
        assert_eq!(fit("geo::Grid<int>::fill(int,char *) const"), Some(Fit::Exact));
        assert_eq!(["geo::Grid<int>::fill", "geo::Grid::fill"].map(fit), [Some(Fit::Bare); 2]);
        assert_eq!(["fill", "Grid::fill", "grid.cpp:fill", "libgeo:fill"].map(fit), [Some(Fit::Inner); 4]);
        assert_eq!(["ill", "Grid", "rid.cpp:fill", "libc:fill", "fill(int)", ""].map(fit), [None; 6]);
    }

    #[test]
    fn folded_code_is_found_under_each_of_its_names() {
        let fit = |text| Query::new(text).fit("a::add(int) or b::sum(long) or 2 more", &[]);
        assert_eq!(fit("a::add(int) or b::sum(long) or 2 more"), Some(Fit::Exact));
        assert_eq!(
            ["a::add(int)", "b::sum", "add", "more"].map(fit),
            [Some(Fit::Bare), Some(Fit::Bare), Some(Fit::Inner), None]
        );
    }

    #[test]
    fn dotted_scopes_and_cpp_modules_may_be_left_out() {
        assert_eq!(Query::new("trim").fit("Stdlib.String.trim", &[]), Some(Fit::Inner));
        assert_eq!(Query::new("Disk::area").fit("Disk@geo.flat::area()", &[]), Some(Fit::Bare));
        assert_eq!(Query::new("malloc").fit("malloc@plt", &[]), None);
    }

    #[test]
    fn a_function_fits_better_than_its_helpers() {
        assert_eq!(Query::new("sum").fit("sum(int) [clone .resolver]", &[]), Some(Fit::Helper));
    }

    #[test]
    fn a_slip_gets_the_names_that_are_near() {
        let names = ["app::Grid<int>::fill(int)", "app::fetch::{{closure}}", "parse_header", "main"];
        let near = |typed| similar(typed, names.into_iter()).join(" ");
        assert_eq!(
            ["Fil", "fecth", "grid::flil", "header", "zzz"].map(near),
            ["Grid::fill", "app::fetch", "Grid::fill", "parse_header", ""]
        );
    }

    #[test]
    fn rust_paths_and_operators_are_found() {
        assert_eq!(Query::new("parse").fit("app::parse::<u8>", &[]), Some(Fit::Inner));
        for text in ["next", "Rows::next"] {
            assert_eq!(Query::new(text).fit("<app::Rows as core::Iterator>::next", &[]), Some(Fit::Inner));
        }
        assert_eq!(Query::new("Less::operator()").fit("Less::operator()(int) const", &[]), Some(Fit::Bare));
        assert_eq!(["a::b<c>(d)", "operator new"].map(|text| Query::new(text).keyword()), ["b", ""]);
    }
}
