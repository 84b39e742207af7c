//! How sure one can be that a cost has changed.

use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// What one function cost in each run of one profile.
pub struct Observations {
    pub costs: Vec<f64>,
    /// What one sample typically stands for.
    pub sample_weight: f64,
}

/// A difference of means, new minus old.
#[derive(Clone, Copy, Debug)]
pub struct Change {
    pub old: f64,
    pub new: f64,
    /// Half the width of its interval.
    pub margin: f64,
}

impl Observations {
    fn runs(&self) -> f64 {
        self.costs.len() as f64
    }

    fn mean(&self) -> f64 {
        self.costs.iter().sum::<f64>() / self.runs()
    }

    /// The variance between runs. `None` for a single run.
    fn variance(&self) -> Option<f64> {
        let mean = self.mean();
        (self.costs.len() > 1)
            .then(|| self.costs.iter().map(|cost| (cost - mean).powi(2)).sum::<f64>() / (self.runs() - 1.0))
    }
}

impl Change {
    /// The interval misses the true change with a probability of at most `risk`.
    pub fn between(old: &Observations, new: &Observations, risk: f64) -> Self {
        let level = 1.0 - risk / 2.0;
        // A side with few samples or none would seem certain, so its error is based on at least the mean of both.
        let middle = f64::midpoint(old.mean(), new.mean());
        let sampling = |side: &Observations| side.sample_weight * side.mean().max(middle) / side.runs();
        let from_sampling = Normal::standard().inverse_cdf(level) * (sampling(old) + sampling(new)).sqrt();
        // A few runs can agree by luck, so their spread never counts as less than the sampling error.
        let margin = from_spread(old, new, level).map_or(from_sampling, |margin| margin.max(from_sampling));
        Self { old: old.mean(), new: new.mean(), margin }
    }

    pub fn amount(&self) -> f64 {
        self.new - self.old
    }

    pub fn is_real(&self) -> bool {
        self.amount().abs() > self.margin
    }

    /// As a part of the old cost, if there was one.
    pub fn relative(&self) -> Option<f64> {
        (self.old > 0.0).then(|| self.amount() / self.old)
    }
}

/// Welch's interval. A single run is taken to vary as the other side's runs do.
fn from_spread(old: &Observations, new: &Observations, level: f64) -> Option<f64> {
    let (variance, freedom) = match (old.variance(), new.variance()) {
        (Some(of_old), Some(of_new)) => {
            let (a, b) = (of_old / old.runs(), of_new / new.runs());
            (a + b, (a + b).powi(2) / (a * a / (old.runs() - 1.0) + b * b / (new.runs() - 1.0)))
        }
        (one, other) => (one.or(other)? * (1.0 / old.runs() + 1.0 / new.runs()), old.runs() + new.runs() - 2.0),
    };
    Some(StudentsT::new(0.0, 1.0, freedom).ok()?.inverse_cdf(level) * variance.sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn margin(old: &[f64], new: &[f64], sample_weight: f64) -> f64 {
        let side = |costs: &[f64]| Observations { costs: costs.to_vec(), sample_weight };
        Change::between(&side(old), &side(new), 0.05).margin
    }

    #[test]
    fn single_runs_have_their_sampling_error() {
        assert!((margin(&[200.0], &[200.0], 1.0) - 1.96 * 20.0).abs() < 0.01);
    }

    #[test]
    fn repeated_runs_have_the_wider_of_welchs_interval_and_that() {
        // Both variances are 100, so there are 4 degrees of freedom, and t is 2.776.
        assert!((margin(&[90.0, 100.0, 110.0], &[190.0, 200.0, 210.0], 0.01) - 22.67).abs() < 0.01);
        assert!((margin(&[200.0; 4], &[200.0; 4], 1.0) - 1.96 * 10.0).abs() < 0.01);
    }

    #[test]
    fn a_coarse_profile_without_samples_proves_nothing() {
        let side = |cost, sample_weight| Observations { costs: vec![cost], sample_weight };
        assert!(!Change::between(&side(0.0, 100.0), &side(50.0, 1.0), 0.05).is_real());
    }
}
