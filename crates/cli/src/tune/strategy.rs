//! Which settings to try and which trials to give up, as the `optimizer` crate decides.

use optimizer::Direction;
use optimizer::param::ParamValue;
use optimizer::parameter::ParamId;
use optimizer::pruner::{PercentilePruner, Pruner};
use optimizer::sampler::{CompletedTrial, Sampler, TpeSampler};
use tallow_core::{Error, Result, Seed};

use super::space::Dimension;
use super::{Journal, Stage, Trial};

/// A trial goes on if its short run is at or above this percentile of all so far.
const PROMOTED_FROM: f64 = 66.0;
/// The kernels' width, as a share of a range, and the draws among which the sampler chooses. Its estimate has no prior,
/// so with its own choice of these it soon repeats one value, or keeps to a range's ends.
const BANDWIDTH: f64 = 0.15;
const CANDIDATES: usize = 4;

/// The next trial, from a tree-structured Parzen estimator (Bergstra et al. 2011).
pub fn draw(journal: &Journal, dimensions: &[Dimension], seed: u64) -> Result<Trial> {
    let ranked = journal.ranking().into_iter().map(|number| &journal.trials[number]);
    let ended: Vec<_> = ranked.filter(|trial| trial.stage != Stage::Drawn).collect();
    let mut trial = Trial::default();
    for (axis, dimension) in dimensions.iter().enumerate() {
        let sampler = TpeSampler::builder()
            .seed(Seed(seed).stream("search").index(axis as u64).0)
            .kde_bandwidth(BANDWIDTH * dimension.width())
            .n_ei_candidates(CANDIDATES)
            .build()
            .map_err(Error::other)?;
        // The sampler tells settings apart only by their ranges, so it is shown one at a time. It minimises the
        // rank, which puts short and whole runs on one scale.
        let (id, distribution) = (ParamId::new(), dimension.distribution());
        let past = |(rank, coordinate)| {
            let (params, distributions) = ([(id, dimension.param(coordinate))], [(id, distribution.clone())]);
            CompletedTrial::new(rank, params.into(), distributions.into(), [].into(), rank as f64)
        };
        let history: Vec<_> =
            (0..).zip(ended.iter().filter_map(|trial| trial.point.get(axis).copied())).map(past).collect();
        let coordinate = match sampler.sample(&distribution, journal.trials.len() as u64, &history) {
            ParamValue::Float(number) => number,
            ParamValue::Int(number) => number as f64,
            ParamValue::Categorical(index) => index as f64,
        };
        trial.point.push(coordinate);
        trial.settings.insert(dimension.key.clone(), dimension.value(coordinate));
    }
    Ok(trial)
}

/// Whether a short run with this `score` ends its trial.
pub fn prunes(journal: &Journal, score: f64) -> bool {
    let short_run = |score| CompletedTrial {
        intermediate_values: vec![(0, score)],
        ..CompletedTrial::new(0, [].into(), [].into(), [].into(), score)
    };
    let history: Vec<_> = journal.trials.iter().filter_map(|trial| trial.short_return).map(short_run).collect();
    // Interpolating between equal scores can round to just above them.
    let score = score + score.abs() * 1e-12;
    PercentilePruner::new(PROMOTED_FROM, Direction::Maximize).should_prune(0, 0, &[(0, score)], &history)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Job, Table};

    #[test]
    fn later_trials_gather_at_the_peak_even_of_settings_with_one_range() {
        let space: Table = "gamma = { low = 0, high = 1 }\ngae_lambda = { low = 0, high = 1 }".parse().unwrap();
        let dimensions = crate::tune::space::dimensions(&space, &Job::new("ppo", "CartPole-v1")).unwrap();
        let mut journal = Journal { base: Table::new(), space, trials: Vec::new(), finalists: Vec::new() };
        for _ in 0..60 {
            let trial = draw(&journal, &dimensions, 0).unwrap();
            let value = |key: &str| trial.settings[key].as_float().unwrap();
            let distance = (value("gamma") - 0.8).hypot(value("gae_lambda") - 0.2);
            journal.trials.push(Trial { stage: Stage::Complete, full_return: Some(-distance), ..trial });
        }
        // Uniform draws lie 0.53 from the peak on average.
        let distance = journal.trials[40..].iter().map(|trial| -trial.full_return.unwrap()).sum::<f64>() / 20.0;
        assert!(distance < 0.25, "{distance}");
    }
}
