//! Checks this machine's counters on small workloads whose answers are known.

mod counting;
mod sampling;
mod workloads;

pub use self::workloads::split;
use crate::counter;
use crate::sampler::Via;
use crate::sampler::target::Signals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Pass,
    Fail,
    /// The machine lacks what it takes, or forbids it.
    Skip,
}

pub struct Trial {
    pub name: &'static str,
    pub verdict: Verdict,
    /// What was measured and what was expected, or why nothing was.
    pub detail: String,
}

/// Whether the answer was right, and the detail.
type Finding = anyhow::Result<(bool, String)>;

type Check = fn(&mut Signals) -> Finding;

const CHECKS: [(&str, Check); 6] = [
    ("instructions", |_| counting::instructions()),
    ("branch misses", |_| counting::branch_misses()),
    ("cache misses", |_| counting::cache_misses()),
    ("split by ring", |signals| sampling::split(Via::Mmap, signals)),
    ("split by signal", |signals| sampling::split(Via::Signal, signals)),
    ("multiplexing", |_| counting::multiplexing()),
];

/// Why a check can't be made here.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Unavailable(String);

pub fn run(signals: &mut Signals) -> Vec<Trial> {
    let trial = |(name, check): (&'static str, Check)| {
        let finding =
            if signals.was_interrupted() { Err(Unavailable("interrupted".into()).into()) } else { check(signals) };
        let (verdict, detail) = match finding {
            Ok((true, detail)) => (Verdict::Pass, detail),
            Ok((false, detail)) => (Verdict::Fail, detail),
            Err(error) => {
                let is_missing = matches!(
                    error.downcast_ref(),
                    Some(counter::Error::NotSupported { .. } | counter::Error::NotPermitted { .. })
                );
                (if is_missing || error.is::<Unavailable>() { Verdict::Skip } else { Verdict::Fail }, error.to_string())
            }
        };
        Trial { name, verdict, detail }
    };
    CHECKS.map(trial).into()
}
