//! When to pass samples on.
//!
//! Larger batches cost fewer wake-ups. But a deep stack is only noticed when its batch arrives, so the
//! batches are small while any thread is new.

use std::time::{Duration, Instant};

use super::stream::{Body, Record};

const SHORTEST: Duration = Duration::from_millis(4);
const LONGEST: Duration = Duration::from_millis(32);
const PARTS_OF_AGE: u32 = 64;

pub struct Batching {
    last_birth: Instant,
    due: Instant,
}

impl Batching {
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
