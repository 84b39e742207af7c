//! Times, rates and CPUs as users type them.

use std::ops::Range;
use std::time::Duration;

use crate::event::parse_count as count;
use crate::host;

/// A sample with its stack costs the program up to 30 µs, so beyond this it would hardly run.
const FASTEST_USEFUL_HERTZ: u64 = 20_000;

/// The number, and the unit after it.
fn split(text: &str) -> (&str, &str) {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    (number, unit.trim_start())
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let (number, unit) = split(text);
    let malformed = || "write a time such as 500ms, 2s or 1m".to_owned();
    let value: f64 = number.parse().map_err(|_| malformed())?;
    let seconds = match unit.to_lowercase().as_str() {
        "" => return Err(format!("a time needs its unit: write {number}s or {number}ms")),
        "us" | "µs" => 1e-6,
        "ms" => 1e-3,
        "s" | "sec" => 1.0,
        "m" | "min" => 60.0,
        "h" => 3600.0,
        _ => return Err(malformed()),
    };
    Duration::try_from_secs_f64(value * seconds).map_err(|_| malformed())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    duration(text)
        .and_then(|duration| if duration.is_zero() { Err("it must be more than 0".into()) } else { Ok(duration) })
}

/// `A..B`, where either may be left out, as microseconds and as it was typed.
pub fn time_range(text: &str) -> Result<(Range<u64>, String), String> {
    let (start, end) = text.split_once("..").ok_or("write a range of times such as 1s..2.5s, 500ms.. or ..1m")?;
    let bound = |text: &str, open: u64| match text.trim() {
        "" => Ok(open),
        "0" => Ok(0),
        text => duration(text).map(|time| u64::try_from(time.as_micros()).unwrap_or(u64::MAX)),
    };
    let range = bound(start, 0)?..bound(end, u64::MAX)?;
    if range.is_empty() { Err("the range must end after it starts".into()) } else { Ok((range, text.into())) }
}

pub fn cpu_list(flag: &str, list: &str) -> anyhow::Result<Vec<u32>> {
    host::cpus::parse(list).ok_or_else(|| anyhow::anyhow!("{flag} {list} is not a CPU list; write it as 0-3,8"))
}

pub fn separator(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        br"\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("write one character, such as -x, or -x';', or \\t for a tab".into()),
    }
}

pub fn percentage(text: &str) -> Result<f64, String> {
    let number = text.trim().trim_end_matches('%').trim_end().parse().ok();
    number
        .filter(|number: &f64| number.is_finite() && *number >= 0.0)
        .ok_or("write a percentage such as 5 or 2.5%".into())
}

/// `max` is the kernel's limit, or [`FASTEST_USEFUL_HERTZ`] if that is lower.
pub fn frequency(text: &str) -> Result<u64, String> {
    if text.trim().eq_ignore_ascii_case("max") {
        Ok(crate::sampler::unthrottled_hertz(FASTEST_USEFUL_HERTZ))
    } else {
        hertz(text)
    }
}

fn hertz(text: &str) -> Result<u64, String> {
    count(text.trim().to_lowercase().trim_end_matches("hz"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_need_a_unit_in_any_case() {
        assert_eq!(["500ms", "0.5S", "500 MS"].map(duration), [const { Ok(Duration::from_millis(500)) }; 3]);
        assert!(duration("2").unwrap_err().contains("2s or 2ms"));
        assert!(["-1s", "s", "1e3s", "2 days"].into_iter().all(|text| duration(text).is_err()));
    }

    #[test]
    fn counts_take_suffixes_and_refuse_what_is_ambiguous() {
        assert_eq!(["100k", "0.1M", "100_000", "100K"].map(count), [const { Ok(100_000) }; 4]);
        assert_eq!(hertz("1kHz"), Ok(1000));
        assert!(
            ["0", "1.000", "1,000", "", "k", "1.2345k", "9999999999999G"].into_iter().all(|text| count(text).is_err())
        );
    }
}
