//! `report --format timeline`.

use crate::first_screen::{line_with, owners};
use crate::harness::assert_contains;

#[test]
fn phases_that_differ_only_in_a_caller_are_found_with_ranges_for_time() {
    let scratch = owners("");
    for way in ["", "--wall"] {
        scratch.record(&format!("{way} ./owners phases"));
        let timeline = scratch.sh("pmcprof report --format timeline").stdout;
        let rows = timeline.split("mostly in").nth(1).unwrap();
        let positions = ["app::prepare", "waiting", "app::solve"]
            .map(|text| rows.find(text).unwrap_or_else(|| panic!("{timeline}")));
        assert!(positions.is_sorted(), "{timeline}");
        let cell = |text, column| line_with(rows, text).split_whitespace().nth(column).unwrap();
        assert!(cell("waiting", 3) <= "0.1" && ("0.2".."1.2").contains(&cell("app::solve", 3)), "{timeline}");
        let report =
            scratch.json(&format!("pmcprof report --format json --time {} --sort total", cell("app::solve", 1)));
        let solve = report["functions"].as_array().unwrap().iter().find(|row| row["name"] == "app::solve()").unwrap();
        assert!(solve["total_share"].as_f64().unwrap() > 0.8, "{solve}\n{timeline}");
    }
    assert_contains(&scratch.sh("pmcprof report --format timeline --time 100s..").stdout, "matches no sample");
}

#[test]
fn a_steady_program_has_one_phase() {
    let timeline = crate::harness::Scratch::new().sh("pmcprof report --format timeline $F/v1/kernel.out").stdout;
    assert_eq!(
        timeline.split("mostly in\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty()).count(),
        1,
        "{timeline}"
    );
}
