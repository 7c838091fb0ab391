use serde::{Deserialize, Serialize};

/// Scalars under tags such as `train/loss`, in the order of their first recording.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Metrics(Vec<(String, f64)>);

impl Metrics {
    /// Sets the value under `tag`.
    pub fn record(&mut self, tag: &str, value: impl Into<f64>) {
        match self.0.iter_mut().find(|(known, _)| known == tag) {
            Some((_, slot)) => *slot = value.into(),
            None => self.0.push((tag.into(), value.into())),
        }
    }

    /// The value under `tag`.
    pub fn get(&self, tag: &str) -> Option<f64> {
        self.iter().find(|(known, _)| *known == tag).map(|(_, value)| value)
    }

    /// Each tag and its value.
    pub fn iter(&self) -> impl Iterator<Item = (&str, f64)> {
        self.0.iter().map(|(tag, value)| (tag.as_str(), *value))
    }

    /// Moves every scalar out of `other`.
    pub fn append(&mut self, other: &mut Self) {
        other.0.drain(..).for_each(|(tag, value)| self.record(&tag, value));
    }

    /// Whether nothing is recorded.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Forgets every scalar.
    pub fn clear(&mut self) {
        self.0.clear();
    }
}

impl FromIterator<(String, f64)> for Metrics {
    /// The tags should differ.
    fn from_iter<I: IntoIterator<Item = (String, f64)>>(scalars: I) -> Self {
        Self(scalars.into_iter().collect())
    }
}
