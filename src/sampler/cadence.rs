//! When to pass samples on. Each batch wakes three threads, so the fewer the cheaper.
//!
//! But a thread's deep stacks stay cut until a batch has shown them. So the wait grows with the age
//! of the youngest task, and is always a small part of it.

use std::time::{Duration, Instant};

use super::stream::{Body, Record};

const SHORTEST: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_millis(32);
const PARTS_OF_AGE: u32 = 64;

pub struct Cadence {
    last_birth: Instant,
    due: Instant,
}

impl Cadence {
    pub fn new() -> Self {
        Self { last_birth: Instant::now(), due: Instant::now() }
    }

    pub fn until_due(&self) -> Duration {
        self.due.saturating_duration_since(Instant::now())
    }

    pub fn note_batch(&mut self, records: &[Record]) {
        let time = Instant::now();
        if records.iter().any(|record| matches!(record.body, Body::Fork { .. } | Body::Exec { .. })) {
            self.last_birth = time;
        }
        self.due = time + ((time - self.last_birth) / PARTS_OF_AGE).clamp(SHORTEST, LONGEST);
    }
}
