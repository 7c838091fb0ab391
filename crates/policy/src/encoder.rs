use tallow_core::{Archive, Error, Obs, Persist, Result, RunningStats, Space};
use tallow_kernels::elementwise::standardize;

/// Turns observations into a network's input.
///
/// An index becomes one-hot. A vector or an image is standardised if that was asked for, and otherwise left as it is.
#[derive(Clone, Debug)]
pub struct Encoder {
    space: Space,
    stats: Option<RunningStats>,
    /// Each column's mean, and the reciprocal of its standard deviation; empty without statistics.
    pub(crate) means: Vec<f32>,
    pub(crate) scales: Vec<f32>,
}

impl Encoder {
    /// Standardised values are clipped to this size, as in Stable-Baselines3.
    pub const CLIP: f32 = 10.0;

    /// With `normalize`, each value of a vector or an image is standardised by its own running statistics.
    pub fn new(space: &Space, normalize: bool) -> Self {
        Self::build(space, (normalize && space.choices().is_none()).then(|| RunningStats::new(space.width())))
    }

    /// An encoder that standardises by these statistics, if there are any.
    pub fn with_stats(space: &Space, stats: Option<RunningStats>) -> Result<Self> {
        if stats.as_ref().is_some_and(|stats| space.choices().is_some() || stats.width() != space.width()) {
            return Err(Error::Input("the normaliser does not fit the observations".into()));
        }
        Ok(Self::build(space, stats))
    }

    fn build(space: &Space, stats: Option<RunningStats>) -> Self {
        let mut encoder = Self { space: space.clone(), stats, means: Vec::new(), scales: Vec::new() };
        encoder.refresh();
        encoder
    }

    /// The space of the observations.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The running statistics, if observations are standardised.
    pub fn stats(&self) -> Option<&RunningStats> {
        self.stats.as_ref()
    }

    /// Adds observations to the statistics. Nothing else changes them.
    pub fn observe(&mut self, obs: Obs<'_>) {
        let Some(stats) = &mut self.stats else { return };
        match obs.floats() {
            Some(values) => stats.update(values),
            None => stats.update(obs.as_bytes()),
        }
        self.refresh();
    }

    fn refresh(&mut self) {
        let Some(stats) = &self.stats else { return };
        self.means.clear();
        self.means.extend((0..stats.width()).map(|column| stats.mean(column) as f32));
        self.scales.clear();
        self.scales.extend((0..stats.width()).map(|column| (stats.variance(column) + 1e-8).sqrt().recip() as f32));
    }

    /// The network's input: the observations themselves, or `features` overwritten with their encoding.
    pub fn encode<'a>(&self, obs: Obs<'a>, features: &'a mut Vec<f32>) -> Result<Obs<'a>> {
        features.clear();
        match (&self.space, obs.floats()) {
            (&Space::Discrete(choices), Some(indices)) => {
                if !self.space.contains(indices) {
                    return Err(Error::Input(format!("an observation is not an index below {choices}")));
                }
                features.resize(indices.len() * choices, 0.0);
                features.chunks_exact_mut(choices).zip(indices).for_each(|(row, &index)| row[index as usize] = 1.0);
            }
            _ if self.stats.is_none() => return Ok(obs),
            (_, Some(values)) => standardize(values, &self.means, &self.scales, Self::CLIP, features),
            (_, None) => standardize(obs.as_bytes(), &self.means, &self.scales, Self::CLIP, features),
        }
        Ok(Obs::Floats(features))
    }
}

impl Persist for Encoder {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.stats.persist(archive)?;
        self.refresh();
        Ok(())
    }
}
