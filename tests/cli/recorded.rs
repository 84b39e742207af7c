//! A profile as its JSON and folded reports show it.

use serde_json::Value;

pub struct Recorded {
    pub json: Value,
    /// Each stack, as `process;outermost;...;leaf`, and its weight.
    pub stacks: Vec<(String, u64)>,
    pub stdout: String,
    pub summary: String,
    /// The seconds for which a virtual machine's host took its CPUs meanwhile. Clocks disagree by up to that much.
    pub stolen: f64,
}

impl Recorded {
    pub fn parse(json: &str, folded: &str) -> Self {
        let stack = |line: &str| {
            line.rsplit_once(' ').map(|(stack, weight)| (stack.to_owned(), weight.parse().unwrap())).unwrap()
        };
        Self {
            json: serde_json::from_str(json).unwrap(),
            stacks: folded.lines().map(stack).collect(),
            stdout: String::new(),
            summary: String::new(),
            stolen: 0.0,
        }
    }

    /// A figure of the first event.
    pub fn figure(&self, key: &str) -> u64 {
        self.json["events"][0][key].as_u64().unwrap()
    }

    pub fn functions(&self) -> impl Iterator<Item = &Value> {
        self.json["functions"].as_array().unwrap().iter()
    }

    pub fn named(&self, name: &str) -> Vec<&Value> {
        self.functions().filter(|function| function["name"] == name).collect()
    }

    #[track_caller]
    pub fn function(&self, name: &str) -> &Value {
        let found = self.named(name);
        assert_eq!(found.len(), 1, "rows for {name} in {:#?}\n{}", self.stacks, self.summary);
        found[0]
    }

    /// The weight of the stacks that hold these consecutive frames.
    pub fn weight(&self, frames: &str) -> u64 {
        let holds = |stack: &str| format!(";{stack};").contains(&format!(";{frames};"));
        self.stacks.iter().filter(|(stack, _)| holds(stack)).map(|(_, weight)| weight).sum()
    }

    pub fn share(&self, frames: &str) -> f64 {
        self.weight(frames) as f64 / self.figure("weight") as f64
    }

    /// These frames account for `faults`, to within a sample on each of two CPUs. Samples that were
    /// reported as lost may be missing from them, but not all.
    #[track_caller]
    pub fn assert_faults(&self, frames: &str, faults: u64) {
        let lost = self.figure("lost") * self.json["events"][0]["period"].as_u64().unwrap_or(0);
        let least = faults.saturating_sub(200 + lost).max((faults > 200).into());
        assert!(
            (least..=faults + 200).contains(&self.weight(frames)),
            "{frames} should have {faults} in {:#?}\n{}",
            self.stacks,
            self.summary
        );
    }

    /// Like [`Recorded::assert_faults`], and none of those stacks is cut.
    #[track_caller]
    pub fn assert_whole(&self, frames: &str, faults: u64) {
        self.assert_faults(frames, faults);
        let leaf = format!(";{frames}");
        let is_cut = |stack: &str| stack.ends_with(&leaf) && stack.contains(";[truncated];");
        assert!(!self.stacks.iter().any(|(stack, _)| is_cut(stack)), "{frames} is cut in {:#?}", self.stacks);
    }

    /// The share is within five standard errors of `expected`, plus 2% for a disturbed machine.
    #[track_caller]
    pub fn assert_share(&self, frames: &str, expected: f64) {
        let samples = self.figure("samples") as f64;
        assert!(samples >= 300.0, "only {samples} samples");
        let tolerance = 5.0 * (expected * (1.0 - expected) / samples).sqrt() + 0.02;
        assert!(
            (self.share(frames) - expected).abs() < tolerance,
            "{frames} has {}, not {expected}:\n{:#?}",
            self.share(frames),
            self.stacks
        );
    }

    /// The stack that weighs most.
    pub fn heaviest(&self) -> &str {
        &self.stacks.iter().max_by_key(|(_, weight)| weight).unwrap().0
    }
}
