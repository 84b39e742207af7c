//! Programs that work in bursts, or in step with a clock, get right shares or a note.

use crate::recorded::Recorded;
use crate::ways::{SIGNAL, TIMER, TRACED_WALL, WALL, with};

const WAYS: [&str; 5] = ["pmcprof run", SIGNAL, TIMER, WALL, TRACED_WALL];

fn is_warned(recorded: &Recorded) -> bool {
    recorded.json["notes"].as_array().unwrap().iter().any(|note| note.as_str().unwrap().contains("beyond ±"))
}

/// For each of these equal functions, how far its running time is from their mean, in standard errors.
fn errors(recorded: &Recorded, functions: &[&str]) -> Vec<f64> {
    let running = |name: &&str| {
        let row = recorded.function(name);
        row["total_weight"].as_f64().unwrap() - row["total_ready"].as_f64().unwrap_or(0.0)
    };
    let times: Vec<_> = functions.iter().map(running).collect();
    let (all, share) = (times.iter().sum::<f64>(), 1.0 / times.len() as f64);
    let error = (share * (1.0 - share) / (all / 1e6)).sqrt();
    times.iter().map(|time| (time / all - share) / error).collect()
}

#[test]
fn equal_steps_after_a_sleep_get_equal_shares() {
    let scratch = with("waits");
    for run in WAYS {
        let recorded = scratch.record_with(&format!("{run} ./waits bursts 2 0.0004"));
        let errors = errors(&recorded, &["step1", "step2", "step3", "step4"]);
        assert!(errors.iter().all(|error| error.abs() < 5.0) || is_warned(&recorded), "{run}: {errors:?}");
    }
}

#[test]
fn the_timer_samples_bursts_that_are_far_shorter_than_its_period() {
    let recorded = with("waits").record_with(&format!("{TIMER} ./waits bursts 2 0.0001"));
    assert!(
        recorded.figure("unsampled") < recorded.figure("count") / 3 || is_warned(&recorded),
        "{}",
        recorded.summary
    );
    assert!(!recorded.summary.contains("too short to be sampled"), "{}", recorded.summary);
}

#[test]
fn no_program_stays_in_step_with_the_rate() {
    let scratch = with("waits");
    for run in WAYS {
        let recorded = scratch.record_with(&format!("{run} -F 500 ./waits frames 0.002"));
        let [first, second] = ["first_half", "second_half"].map(|name| recorded.share(name));
        assert!((0.35..0.65).contains(&(first / (first + second))), "{run}: {first} and {second}");
    }
}

#[test]
fn the_signal_way_varies_its_period_and_still_accounts_for_all_time() {
    let scratch = with("waits");
    let recorded = scratch.record_with(&format!("{SIGNAL} ./waits frames 0.002"));
    assert!(recorded.figure("unsampled") < recorded.figure("count") / 10, "{}", recorded.summary);
    let exported: serde_json::Value =
        serde_json::from_str(&scratch.sh("pmcprof report --format firefox -o -").stdout).unwrap();
    let deltas = exported["threads"][0]["samples"]["threadCPUDelta"].as_array().unwrap();
    let mut periods: Vec<_> = deltas.iter().filter_map(|delta| delta.as_u64()).collect();
    periods.sort_unstable();
    let [short, long] = [1, 3].map(|quartile| periods[periods.len() * quartile / 4]);
    assert!((650..900).contains(&short) && (1100..1400).contains(&long), "{short} and {long} µs");
}

#[test]
fn a_fixed_period_comes_with_a_warning() {
    let scratch = with("waits");
    assert!(is_warned(&scratch.record("-e cpu-clock -c 2000000 ./waits frames 0.002")));
    assert!(!is_warned(&scratch.record("-e cpu-clock ./waits frames 0.002")));
}
