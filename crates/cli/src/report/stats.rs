//! The interquartile mean with a percentile bootstrap interval (Agarwal et al. 2021).

use std::collections::HashMap;

use tallow_core::Seed;

/// An interquartile mean, with its 95% interval or, for too few runs to give one, their range.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    /// The mean of the middle half, as SciPy's `trim_mean(values, 0.25)`.
    pub mean: f64,
    /// The lower end of the interval.
    pub low: f64,
    /// Its upper end.
    pub high: f64,
    /// Whether the ends are the lowest and the highest run.
    pub is_range: bool,
}

/// Resamples runs with replacement, repeatably.
///
/// Over sorted values, a resample's interquartile mean is a weighted sum whose weights do not depend
/// on the values. So they are drawn once for each number of runs, and serve every point of every curve.
pub struct Bootstrap {
    resamples: usize,
    weights: HashMap<usize, Vec<f64>>,
}

/// The weight of each sorted value in the middle half of a sample that holds it `counts` times.
fn middle_half(counts: &[usize]) -> impl Iterator<Item = f64> {
    let (first, end) = (counts.len() / 4, counts.len() - counts.len() / 4);
    counts.iter().scan(0, move |seen, &count| {
        let start = std::mem::replace(seen, *seen + count);
        Some((*seen).min(end).saturating_sub(start.max(first)) as f64 / (end - first) as f64)
    })
}

impl Bootstrap {
    /// With fewer runs than this, a percentile interval covers far less often than it says.
    pub const MIN_RUNS: usize = 10;

    /// A bootstrap with this many resamples.
    pub fn new(resamples: usize) -> Self {
        Self { resamples: resamples.max(1), weights: HashMap::new() }
    }

    /// The estimate from the finite ones of `values`, if there are any.
    pub fn estimate(&mut self, values: impl IntoIterator<Item = f64>) -> Option<Estimate> {
        let mut values: Vec<_> = values.into_iter().filter(|value| value.is_finite()).collect();
        values.sort_unstable_by(f64::total_cmp);
        let len = Some(values.len()).filter(|&len| len > 0)?;
        let mean = middle_half(&vec![1; len]).zip(&values).map(|(weight, value)| weight * value).sum();
        if len < Self::MIN_RUNS {
            return Some(Estimate { mean, low: values[0], high: values[len - 1], is_range: true });
        }
        let weights = self.weights.entry(len).or_insert_with(|| {
            let (mut rng, mut weights) = (Seed(0).rng(), Vec::new());
            for _ in 0..self.resamples {
                let mut counts = vec![0; len];
                (0..len).for_each(|_| counts[rng.below(len)] += 1);
                weights.extend(middle_half(&counts));
            }
            weights
        });
        let mut means: Vec<f64> = weights
            .chunks_exact(len)
            .map(|weights| weights.iter().zip(&values).map(|(weight, value)| weight * value).sum())
            .collect();
        let mut percentile = |share: f64| {
            *means.select_nth_unstable_by((share * (self.resamples - 1) as f64).round() as usize, f64::total_cmp).1
        };
        Some(Estimate { mean, low: percentile(0.025), high: percentile(0.975), is_range: false })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_covers_about_as_often_as_it_says_from_the_fewest_runs_that_get_one() {
        let (mut bootstrap, mut rng) = (Bootstrap::new(1_000), Seed(0).rng());
        let covers = |_: &u32| {
            let estimate = bootstrap.estimate((0..Bootstrap::MIN_RUNS).map(|_| rng.normal().into())).unwrap();
            !estimate.is_range && (estimate.low..estimate.high).contains(&0.0)
        };
        let covered = (0..2_000).filter(covers).count();
        assert!(covered > 1_840, "{covered}");
    }
}
