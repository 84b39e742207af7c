//! What may follow an event's name: `:u`, `:kpp`, `:period=100k`.

use super::{Levels, Modifiers};

pub const HELP: &str = "the modifiers are :u, :k, :h, :p, :P, :D, :e and :period=N, and their letter case matters";
pub const MOST_PRECISE: u8 = 3;

impl Modifiers {
    /// Applies one colon-separated word. `Ok(false)` if it isn't a modifier.
    pub(super) fn apply(&mut self, word: &str) -> Result<bool, String> {
        match word.split_once('=') {
            Some(("period", value)) => {
                self.period = Some(parse_count(value).map_err(|help| format!("for period, {help}"))?)
            }
            Some(("precise", value)) => self.precise = value.parse().unwrap_or(u8::MAX),
            Some(_) => return Ok(false),
            None => {
                let letters = match word {
                    "user" => "u",
                    "kernel" => "k",
                    "precise" => "p",
                    "pinned" => "D",
                    "exclusive" => "e",
                    letters => letters,
                };
                if letters.is_empty() || !letters.chars().all(|letter| "ukhpPDe".contains(letter)) {
                    return Ok(false);
                }
                letters.chars().for_each(|letter| self.apply_letter(letter));
            }
        }
        if self.precise > MOST_PRECISE { Err("precision goes from :p to :ppp".into()) } else { Ok(true) }
    }

    fn apply_letter(&mut self, letter: char) {
        match letter {
            'u' => self.levels.get_or_insert_with(Levels::default).user = true,
            'k' => self.levels.get_or_insert_with(Levels::default).kernel = true,
            'h' => self.levels.get_or_insert_with(Levels::default).hypervisor = true,
            'p' => self.precise = self.precise.saturating_add(1),
            'P' => self.is_most_precise = true,
            'D' => self.pinned = true,
            _ => self.exclusive = true,
        }
    }

    pub fn apply_all<'a>(&mut self, words: impl Iterator<Item = &'a str>) -> Result<(), String> {
        for word in words.filter(|word| !word.is_empty()) {
            if !self.apply(word)? {
                return Err(format!("unknown modifier ':{word}'; {HELP}"));
            }
        }
        Ok(())
    }
}

/// A positive number, which may be written `100k` or `1.5M`.
pub fn parse_count(text: &str) -> Result<u64, String> {
    let digits = text.trim().replace('_', "");
    let (number, unit) =
        digits.split_at(digits.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(digits.len()));
    let malformed = || "write a whole number above 0, such as 1000, 100k or 2M".to_owned();
    let zeros = match unit.trim_start().to_lowercase().as_str() {
        "" => 0,
        "k" => 3,
        "m" => 6,
        "g" => 9,
        _ => return Err(malformed()),
    };
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let value =
        format!("{whole}{fraction:0<zeros$}").parse::<i64>().ok().filter(|&value| value > 0 && fraction.len() <= zeros);
    value.map(i64::unsigned_abs).ok_or_else(malformed)
}

/// Decimal, or hexadecimal after `0x`.
pub fn parse_number(text: &str) -> Option<u64> {
    let text = text.trim();
    match text.strip_prefix("0x").or(text.strip_prefix("0X")) {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    }
}
