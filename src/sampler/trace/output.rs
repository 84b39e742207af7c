//! Where the samplers of all traced threads put their records and totals.

use std::ffi::OsString;

use rustc_hash::FxHashMap;

use super::logic::Policy;
use super::maps::Maps;
use super::uncharged::Evenness;
use crate::sampler::sampled_event::SampledEvent;
use crate::sampler::stream::{Body, Record, Sample, Task, ThreadEvent, now};
use crate::sampler::waits::Waits;

pub struct Output {
    pub policy: Policy,
    pub events: Vec<SampledEvent>,
    /// `None` where rings report mappings, names, forks and exits.
    pub maps: Option<Maps>,
    pub is_sampling: bool,
    /// The unwinder is behind.
    pub is_swamped: bool,
    /// For each event: what the clock, or counters that are closed, have counted.
    pub counts: Vec<u64>,
    pub records: Vec<Record>,
    /// The time that the present instant of sampling stands for.
    pub interval: u64,
    pub coverage: TimerCoverage,
    pub waits: Waits,
    /// The names of the processes whose waits this user may not read.
    pub unreadable: FxHashMap<u32, OsString>,
}

/// How well the timer's instants have covered the threads' CPU time.
#[derive(Default)]
pub struct TimerCoverage {
    pub cpu_time: u64,
    /// The part that came too soon after a wait to be told apart.
    pub blurred: u64,
    /// The weights of the samples of running threads, before and after they made up for missed instants.
    pub fair_weight: u64,
    pub given_weight: u64,
    pub evenness: Evenness,
}

impl TimerCoverage {
    /// The share that was missed, if it is beyond chance and large enough to skew the profile.
    pub fn missed(&self, tick: u64) -> Option<f64> {
        const LEAST_MISSED: f64 = 0.2;
        const LEAST_BLURRED: f64 = 0.05;
        const STANDARD_ERRORS: f64 = 4.0;
        let given = self.given_weight.max(1) as f64;
        let by_chance = STANDARD_ERRORS * (tick as f64 / given).sqrt();
        let missed = Some(1.0 - self.fair_weight as f64 / given).filter(|&missed| missed > by_chance.max(LEAST_MISSED));
        missed.or(Some(self.blurred as f64 / self.cpu_time.max(1) as f64).filter(|&share| share > LEAST_BLURRED))
    }
}

impl Output {
    pub fn emit(&mut self, body: Body) {
        self.records.push(Record { time: now(), body });
    }

    pub fn emit_sample(&mut self, sample: Sample) {
        if let Some((maps, user)) = self.maps.as_mut().zip(sample.user.as_ref()) {
            maps.require(sample.task, user.pc, &mut self.records);
        }
        self.emit(Body::Sample(Box::new(sample)));
    }

    /// Takes all of `time`, if there is any.
    pub fn emit_time(&mut self, task: Task, event: fn(u64) -> ThreadEvent, time: &mut u64) {
        if *time > 0 {
            self.emit(Body::Thread(task, event(std::mem::take(time))));
        }
    }

    /// Emits what task rings would have reported, where there are none.
    pub fn describe(&mut self, body: Body) {
        if self.maps.is_some() {
            self.emit(body);
        }
    }

    pub fn read_maps(&mut self, task: Task) {
        self.maps.iter_mut().for_each(|maps| maps.read(task, &mut self.records));
    }

    /// Returns false if it is too soon to read them again.
    pub fn refresh_maps(&mut self, task: Task) -> bool {
        self.maps.as_mut().is_none_or(|maps| maps.refresh(task, &mut self.records))
    }
}
