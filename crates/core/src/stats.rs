use serde::{Deserialize, Serialize};

use crate::{Archive, Persist, Result};

/// The mean and the population variance of `values`; both are zero if there are none.
pub fn mean_and_variance(values: impl IntoIterator<Item = impl Into<f64>, IntoIter: Clone>) -> (f64, f64) {
    let values = values.into_iter();
    let (count, sum) = values.clone().fold((0usize, 0.0), |(count, sum), value| (count + 1, sum + value.into()));
    let count = count.max(1) as f64;
    let mean = sum / count;
    (mean, values.map(|value| (value.into() - mean).powi(2)).sum::<f64>() / count)
}

/// The mean and variance of each column over all rows seen so far. Asking for a column that it lacks panics.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RunningStats {
    count: u64,
    /// Each column's mean, and its sum of squared deviations from that mean.
    columns: Vec<(f64, f64)>,
}

impl RunningStats {
    /// Statistics of `width` columns and no rows.
    pub fn new(width: usize) -> Self {
        Self { count: 0, columns: vec![(0.0, 0.0); width] }
    }

    /// The statistics of `count` rows, from each column's mean and variance.
    pub fn from_moments(count: u64, columns: impl IntoIterator<Item = (f64, f64)>) -> Self {
        Self {
            count,
            columns: columns.into_iter().map(|(mean, variance)| (mean, variance.max(0.0) * count as f64)).collect(),
        }
    }

    /// Takes in whole rows, by Welford's method.
    pub fn update<T: Copy + Into<f64>>(&mut self, rows: &[T]) {
        for row in rows.chunks_exact(self.columns.len().max(1)) {
            self.count = self.count.saturating_add(1);
            let share = 1.0 / self.count as f64;
            for ((mean, squares), &value) in self.columns.iter_mut().zip(row) {
                let deviation = value.into() - *mean;
                *mean += deviation * share;
                *squares += deviation * (value.into() - *mean);
            }
        }
    }

    /// The number of rows seen.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// The number of columns.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// A column's mean.
    pub fn mean(&self, column: usize) -> f64 {
        self.columns[column].0
    }

    /// A column's population variance; 1 until there are two rows to compare.
    pub fn variance(&self, column: usize) -> f64 {
        if self.count < 2 { 1.0 } else { self.columns[column].1 / self.count as f64 }
    }
}

impl Persist for RunningStats {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let width = self.width();
        archive.value("running statistics", self)?;
        archive.ensure("running statistics", self.width() == width)
    }
}
