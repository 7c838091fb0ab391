//! What a search has drawn and found, as its folder keeps it.

use std::cmp::Ordering;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tallow_core::{Error, Figure, InFile, Result, mean_and_variance};
use toml::{Table, Value};

/// The state of a search.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Journal {
    /// Every setting that the trials start from.
    pub base: Table,
    /// The space that they are drawn from.
    pub space: Table,
    /// The trials, in the order of their numbers.
    pub trials: Vec<Trial>,
    /// The best of them, with the winner first, once the search has ended.
    pub finalists: Vec<Finalist>,
}

/// One choice of settings.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Trial {
    /// What it changes. The first trial changes nothing.
    pub settings: Table,
    /// The same, as the sampler drew it.
    pub(super) point: Vec<f64>,
    /// How far it has come.
    pub stage: Stage,
    /// The last policy's mean return in the short run.
    pub short_return: Option<f64>,
    /// That in the whole run.
    pub full_return: Option<f64>,
}

/// How far a trial has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Its short run is to come.
    #[default]
    Drawn,
    /// Its whole run is.
    Promoted,
    /// It was given up after the short run.
    Pruned,
    /// Both runs have ended.
    Complete,
    /// One failed, with this error.
    Failed(String),
}

/// A trial that was run again on fresh seeds.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Finalist {
    /// Its number.
    pub trial: usize,
    /// The last policy's mean return for each seed.
    pub returns: Vec<f64>,
}

impl Finalist {
    pub(super) fn mean(&self) -> f64 {
        mean_and_variance(self.returns.iter().copied()).0
    }

    /// The mean over the seeds, with its standard error.
    pub fn score(&self) -> Figure {
        let (mean, variance) = mean_and_variance(self.returns.iter().copied());
        Figure::new(mean).within((self.returns.len() > 1).then(|| (variance / (self.returns.len() - 1) as f64).sqrt()))
    }
}

impl Journal {
    /// Its name in a search's folder.
    pub const FILE: &str = "search.json";
    /// The headings of [`rows`](Self::rows).
    pub const COLUMNS: &[&str] = &["Trial", "Status", "Short run", "Whole run", "Fresh seeds", "Settings"];

    /// The journal in `folder`, if there is one.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let path = folder.join(Self::FILE);
        let read = || serde_json::from_slice(&std::fs::read(&path)?).map_err(|cause| Error::Format(cause.to_string()));
        path.exists().then(read).transpose().in_file(&path)
    }

    /// The trials' numbers, best first: by the whole run, then by the short one, and failures last.
    pub(super) fn ranking(&self) -> Vec<usize> {
        let merit = |number: usize| {
            let Trial { stage, full_return, short_return, .. } = &self.trials[number];
            (!matches!(stage, Stage::Failed(_)), *full_return, *short_return)
        };
        let mut numbers = Vec::from_iter(0..self.trials.len());
        numbers.sort_by(|&first, &second| merit(second).partial_cmp(&merit(first)).unwrap_or(Ordering::Equal));
        numbers
    }

    /// One row for each trial: the finalists, and then the others from the best down.
    pub fn rows(&self) -> impl Iterator<Item = Vec<String>> {
        let place = |number: usize| self.finalists.iter().position(|finalist| finalist.trial == number);
        let mut numbers = self.ranking();
        numbers.sort_by_key(|&number| place(number).unwrap_or(usize::MAX));
        numbers.into_iter().map(move |number| {
            let (trial, place) = (&self.trials[number], place(number));
            let status = match &trial.stage {
                _ if place == Some(0) => "best".into(),
                _ if place.is_some() => "finalist".into(),
                Stage::Drawn | Stage::Promoted => "unfinished".into(),
                Stage::Pruned => "pruned".into(),
                Stage::Complete => "complete".into(),
                Stage::Failed(cause) => format!("failed: {cause}"),
            };
            let fresh = place.map(|place| self.finalists[place].score());
            let scores = [trial.short_return.map(Figure::new), trial.full_return.map(Figure::new), fresh];
            let scores = scores.map(|score| score.map_or("-".into(), |score| score.to_string()));
            [number.to_string(), status].into_iter().chain(scores).chain([describe(&trial.settings)]).collect()
        })
    }
}

fn describe(settings: &Table) -> String {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    let changes: Vec<_> = settings.iter().map(|(key, value)| format!("{key}={}", text(value))).collect();
    if changes.is_empty() { "as given".into() } else { changes.join(", ") }
}
