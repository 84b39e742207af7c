//! CPU lists as the kernel writes them: `0-3,8`.

/// Far above any machine, and low enough that `0-4000000000` can't fill memory.
const HIGHEST_CPU: u32 = 65_535;

/// The CPUs of a list, sorted and without duplicates.
pub fn parse(list: &str) -> Option<Vec<u32>> {
    let number = |text: &str| {
        let text = text.trim();
        let cpu: u32 = text.parse().ok()?;
        (cpu <= HIGHEST_CPU && !text.starts_with('+')).then_some(cpu)
    };
    let mut cpus = std::collections::BTreeSet::new();
    for range in list.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (number(first)?, number(last)?);
        if first > last {
            return None;
        }
        cpus.extend(first..=last);
    }
    Some(cpus.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::parse;

    proptest! {
        #[test]
        fn a_list_is_the_union_of_its_ranges(ranges in prop::collection::vec((0..70_u32, 0..9_u32), 1..6)) {
            let list: Vec<_> = ranges.iter().map(|(first, more)| format!("{first}-{}", first + more)).collect();
            let is_listed = |cpu: &u32| ranges.iter().any(|&(first, more)| (first..=first + more).contains(cpu));
            prop_assert_eq!(parse(&list.join(",")), Some((0..80).filter(is_listed).collect()));
        }

        #[test]
        fn any_text_gives_sorted_cpus_or_nothing(text in "[0-9, +é-]{0,14}") {
            prop_assert!(parse(&text).is_none_or(|cpus| !cpus.is_empty() && cpus.is_sorted_by(|a, b| a < b)));
        }
    }

    #[test]
    fn ranges_and_single_cpus_are_merged() {
        assert_eq!(parse("8,0-3,2"), Some(vec![0, 1, 2, 3, 8]));
    }

    #[test]
    fn malformed_lists_are_refused() {
        for list in ["", "3-1", "0,", "a", "0-4000000000", "-1", "1-2-3"] {
            assert_eq!(parse(list), None, "{list}");
        }
    }
}
