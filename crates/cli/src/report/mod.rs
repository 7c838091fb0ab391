//! Learning curves and a table for many runs, grouped by the settings in which they differ.

mod page;
mod plot;
mod runs;
mod stats;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use tallow_core::{Figure, Result};
use tallow_runner::Summary;

use self::runs::{Point, Run};
#[doc(hidden)]
pub use self::stats::{Bootstrap, Estimate};
use crate::tune::Journal;

/// The headings of [`Report::rows`].
pub const COLUMNS: &[&str] =
    &["Environment", "Group", "Runs", "Steps", "Last evaluation", "Best evaluation", "Training return", "Seconds"];
const TABLE_RESAMPLES: usize = 10_000;
const CURVE_POINTS: usize = 80;

/// Runs that have been read and grouped.
pub struct Report {
    /// For each environment, its groups with the best first.
    sections: BTreeMap<String, Vec<Group>>,
    /// The searches among the folders.
    searches: Vec<Journal>,
}

tallow_core::brief_debug!(Report, |this| environments: this.sections.keys());

/// Runs that differ only in their seeds.
struct Group {
    label: String,
    /// Its place in the plots' colours, which may be past their end.
    colour: usize,
    runs: Vec<Run>,
    /// Runs that were left out because they repeat another's seed and results, and so are no new sample.
    repeats: usize,
    /// Over the finished runs: steps, the last and the best evaluation, the training return, and seconds.
    results: [Option<Estimate>; 5],
}

/// What a curve is drawn against. The number is its place in a [`Point`].
#[derive(Clone, Copy)]
enum Axis {
    Steps = 0,
    Seconds = 1,
}

impl Report {
    /// Reads every run in or under `dirs`.
    pub fn read(dirs: &[PathBuf]) -> Result<Self> {
        let mut grouped = BTreeMap::<_, BTreeMap<_, Vec<Run>>>::new();
        let runs = runs::find(dirs)?;
        let grandparents: BTreeSet<_> = runs.iter().filter_map(|run| run.folder.parent()?.parent()).collect();
        let is_named =
            |folder: &&Path| dirs.iter().flat_map(|dir| dir.canonicalize()).any(|dir| folder.starts_with(dir));
        let journals = grandparents.into_iter().filter(is_named).map(Journal::read);
        let searches = journals.filter_map(Result::transpose).collect::<Result<_>>()?;
        for run in runs {
            let name = |key| run.settings.get(key).cloned().unwrap_or_default();
            grouped
                .entry((name("env"), name("algorithm")))
                .or_default()
                .entry(run.settings.clone())
                .or_default()
                .push(run);
        }
        let (mut sections, mut bootstrap) = (BTreeMap::<_, Vec<Group>>::new(), Bootstrap::new(TABLE_RESAMPLES));
        for ((env, algorithm), groups) in grouped {
            let mut differing: BTreeSet<_> = groups.keys().flat_map(BTreeMap::keys).cloned().collect();
            differing.retain(|key| groups.keys().map(|settings| settings.get(key)).collect::<BTreeSet<_>>().len() > 1);
            for (settings, runs) in groups {
                let details = differing.iter().filter_map(|key| Some(format!("{key}={}", settings.get(key)?)));
                let label = [algorithm.clone()].into_iter().chain(details).collect::<Vec<_>>().join(", ");
                sections.entry(env.clone()).or_default().push(Group::new(label, runs, &mut bootstrap));
            }
        }
        sections.values_mut().for_each(|groups| groups.sort_by(|a, b| b.score().total_cmp(&a.score())));
        // A label keeps its colour from one environment to the next, if there are enough.
        let labels: BTreeSet<_> = sections.values().flatten().map(|group| group.label.clone()).collect();
        for (rank, group) in sections.values_mut().flat_map(|groups| groups.iter_mut().enumerate()) {
            let shared = labels.len() <= plot::COLOURS.len();
            group.colour = if shared { labels.iter().take_while(|label| **label != group.label).count() } else { rank };
        }
        Ok(Self { sections, searches })
    }

    /// One row for each group, under [`COLUMNS`]. Scores are interquartile means, with a range or a 95% interval.
    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        self.sections.iter().flat_map(|(env, groups)| groups.iter().map(|group| group.row(env)))
    }
}

impl Group {
    fn new(label: String, mut runs: Vec<Run>, bootstrap: &mut Bootstrap) -> Self {
        let (found, mut seen) = (runs.len(), BTreeSet::new());
        let outcome =
            |summary: &Summary| [summary.mean_return, summary.recent_return].map(|score| score.map(f64::to_bits));
        runs.retain(|run| run.seed.zip(run.summary.as_ref().map(outcome)).is_none_or(|identity| seen.insert(identity)));
        let fields: [fn(&Summary) -> Option<f64>; 5] = [
            |run| Some(run.env_steps as f64),
            |run| run.mean_return,
            |run| run.best_return,
            |run| run.recent_return,
            |run| Some(run.train_seconds),
        ];
        let results =
            fields.map(|field| bootstrap.estimate(runs.iter().filter_map(|run| field(run.summary.as_ref()?))));
        Self { label, colour: 0, repeats: found - runs.len(), runs, results }
    }

    fn score(&self) -> f64 {
        let [_, last, _, training, _] = self.results;
        last.or(training).map_or(f64::NEG_INFINITY, |estimate| estimate.mean)
    }

    fn row(&self, env: &str) -> Vec<String> {
        let finished = self.runs.iter().filter(|run| run.summary.is_some()).count();
        let others = [(self.runs.len() - finished, "unfinished"), (self.repeats, "repeated")]
            .into_iter()
            .filter(|(count, _)| *count > 0);
        let runs = others.fold(finished.to_string(), |text, (count, kind)| format!("{text} (+{count} {kind})"));
        let plain = |estimate: Option<Estimate>, digits| {
            estimate.map_or("-".into(), |Estimate { mean, .. }| format!("{mean:.digits$}"))
        };
        let ranged = |estimate: Option<Estimate>, error: fn(&Summary) -> Option<f64>| {
            let Some(Estimate { mean, low, high, is_range }) = estimate else { return "-".into() };
            let [mean, low, high] = [mean, low, high].map(Figure::new);
            match finished {
                1 => mean.within(self.runs.iter().find_map(|run| error(run.summary.as_ref()?))).to_string(),
                _ if is_range => format!("{mean} (range {low} to {high})"),
                _ => format!("{mean} (95% interval {low} to {high})"),
            }
        };
        let [steps, last, best, training, seconds] = self.results;
        vec![
            env.into(),
            self.label.clone(),
            runs,
            plain(steps, 0),
            ranged(last, |run| run.mean_return_error),
            ranged(best, |run| run.best_return_error),
            ranged(training, |_| None),
            plain(seconds, 1),
        ]
    }

    /// The estimate of `tag` along `axis`, wherever at least half of the runs have a value.
    ///
    /// A finished run keeps its last value, so that one which stopped early for success does not drop out.
    fn curve(&self, tag: &str, axis: Axis, bootstrap: &mut Bootstrap) -> Vec<(f64, Estimate)> {
        let (x, series) =
            (axis as usize, self.runs.iter().filter_map(|run| Some((run.series.get(tag)?, run.summary.is_some()))));
        let series: Vec<_> = series.collect();
        let start = series.iter().map(|(points, _)| points[0][x]).fold(f64::INFINITY, f64::min);
        let end = series.iter().map(|(points, _)| points[points.len() - 1][x]).fold(f64::NEG_INFINITY, f64::max);
        let count = if start < end { CURVE_POINTS } else { usize::from(start == end) };
        let estimate = |index| {
            let at = (start + (end - start) * index as f64 / (CURVE_POINTS - 1) as f64).min(end);
            let values: Vec<_> =
                series.iter().filter_map(|(points, finished)| interpolate(points, x, at, *finished)).collect();
            Some((at, (2 * values.len() >= series.len()).then(|| bootstrap.estimate(values))??))
        };
        (0..count).filter_map(estimate).collect()
    }
}

fn interpolate(points: &[Point], x: usize, at: f64, hold: bool) -> Option<f64> {
    let after = points.partition_point(|point| point[x] <= at);
    let before = points.get(after.checked_sub(1)?)?;
    match points.get(after) {
        Some(next) => Some(before[2] + (next[2] - before[2]) * (at - before[x]) / (next[x] - before[x])),
        None => (hold || before[x] == at).then_some(before[2]),
    }
}
