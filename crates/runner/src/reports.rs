//! What an environment says of its own episodes.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use tallow_core::Metrics;

const SUCCESS: &str = "is_success";
/// The most keys that are logged, and the most characters that are kept of one.
pub const MAX_KEYS: usize = 256;
const MAX_KEY_CHARS: usize = 200;

/// The means of some episodes' reports.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Reported {
    /// The share of episodes whose `is_success` was true, if any had that key.
    pub success_rate: Option<f64>,
    /// The mean of each other number, over the episodes that had it.
    pub info: BTreeMap<String, f64>,
}

impl Reported {
    /// From the `reports` on as many `episodes` or more. One without `is_success` has not succeeded.
    pub(crate) fn of<'a>(reports: impl Iterator<Item = &'a Metrics>, episodes: usize) -> Self {
        let mut sums = BTreeMap::<&str, (f64, f64)>::new();
        for (key, value) in reports.flat_map(Metrics::iter) {
            let (sum, count) = sums.entry(key).or_default();
            (*sum, *count) = (*sum + value, *count + 1.0);
        }
        Self {
            success_rate: sums.remove(SUCCESS).map(|(successes, _)| successes / episodes as f64),
            info: sums.into_iter().map(|(key, (sum, count))| (key.into(), sum / count)).collect(),
        }
    }

    /// Records the success rate under `rate_tag`, and each other mean after `prefix`.
    pub(crate) fn record(&self, rate_tag: &str, prefix: &str, row: &mut Metrics) {
        self.success_rate.into_iter().for_each(|rate| row.record(rate_tag, rate));
        self.info.iter().for_each(|(key, mean)| row.record(&format!("{prefix}{key}"), *mean));
    }
}

/// The keys that have been admitted, so that an environment whose keys never repeat cannot flood the logs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Keys {
    admitted: BTreeSet<String>,
    pub has_overflowed: bool,
}

impl Keys {
    pub fn knows_success(&self) -> bool {
        self.admitted.contains(SUCCESS)
    }

    /// The finite numbers in `report` whose keys there is room for. Those keys are made one line of plain text.
    pub fn admit(&mut self, report: &Metrics) -> Metrics {
        let mut admit = |(key, value): (&str, f64)| {
            let plain = |letter: char| if letter.is_control() { ' ' } else { letter };
            let key: String = key.chars().take(MAX_KEY_CHARS).map(plain).collect();
            let has_room = self.admitted.len() < MAX_KEYS || key == SUCCESS || self.admitted.contains(&key);
            self.has_overflowed |= !has_room;
            has_room.then(|| self.admitted.insert(key.clone()))?;
            Some((key, value))
        };
        report.iter().filter(|(_, value)| (*value as f32).is_finite()).filter_map(&mut admit).collect()
    }
}
