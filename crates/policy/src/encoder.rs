use std::collections::BTreeMap;
use std::ops::Range;

use tallow_core::{Archive, Auto, Error, Obs, Part, Persist, Result, RunningStats, Space, Widths};
use tallow_kernels::PIXEL_SCALE;
use tallow_kernels::elementwise::{scale_bytes, standardize};

use crate::majority::Majority;
use crate::{Array, Weights};

/// An image whose bytes have all been below this holds small codes, which would all but vanish if divided by 255.
const CODES_BELOW: u8 = 64;

/// Turns observations into a network's input, part after part.
///
/// An index becomes one-hot, and a mask is left out. A vector or an image is standardised if that was asked for.
/// Otherwise a vector is left as it is, and an image is divided by 255 or, if it holds small codes, by the largest.
#[derive(Clone, Debug)]
pub struct Encoder {
    space: Space,
    widths: Widths,
    pub(crate) inputs: Vec<Input>,
    mask: Range<usize>,
    stats: Option<RunningStats>,
    /// Each column's usual value; empty unless it is [free of scale](Self::scale_free).
    pub(crate) majorities: Vec<Majority>,
    /// Each column's mean, and the reciprocal of its standard deviation; empty without statistics.
    pub(crate) means: Vec<f32>,
    pub(crate) scales: Vec<f32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub part: Part,
    /// The number of choices of each of its values, if those are indices.
    pub choices: Vec<usize>,
    /// Its columns of the statistics.
    pub columns: Range<usize>,
    /// An image's largest byte so far; 0 until it has shown any.
    peak: u8,
}

impl Input {
    /// What an image's bytes are multiplied by, unless they are standardised.
    pub fn pixel_scale(&self) -> f32 {
        if (1..CODES_BELOW).contains(&self.peak) { f32::from(self.peak).recip() } else { PIXEL_SCALE }
    }
}

impl Encoder {
    /// Standardised values are clipped to this size, as in Stable-Baselines3.
    pub const CLIP: f32 = 10.0;

    /// With `normalize`, each value of a vector or an image is standardised by its own running statistics.
    pub fn new(space: &Space, normalize: bool) -> Self {
        Self::standardizing(space, |part| normalize && !part.space.is_discrete())
    }

    /// Standardises vectors alone, with the same result in any units. It does not magnify values that are rare, as
    /// one-hot ones are, and it gives 0 for a column that has never varied. Before any statistics it only clips.
    pub fn scale_free(space: &Space) -> Self {
        let mut encoder = Self::standardizing(space, |part| matches!(part.space, Space::Continuous { .. }));
        encoder.majorities = vec![Majority::default(); encoder.means.len()];
        encoder.refresh();
        encoder
    }

    fn standardizing(space: &Space, is_standardized: impl Fn(&Part) -> bool) -> Self {
        let mut end = 0;
        let input = |part: Part| {
            let is_indices = matches!(part.space, Space::Discrete(_) | Space::MultiDiscrete(_));
            let (start, choices) = (end, if is_indices { part.space.choice_counts() } else { Vec::new() });
            end += if is_standardized(&part) { part.range.len() } else { 0 };
            Input { part, choices, columns: start..end, peak: 0 }
        };
        let inputs = space.inputs().into_iter().map(input).collect();
        let mut encoder = Self {
            space: space.clone(),
            widths: space.widths(),
            inputs,
            mask: space.mask(),
            stats: (end > 0).then(|| RunningStats::new(end)),
            majorities: Vec::new(),
            means: Vec::new(),
            scales: Vec::new(),
        };
        encoder.refresh();
        encoder
    }

    /// An encoder that standardises by these statistics, if there are any.
    pub fn with_stats(space: &Space, stats: Option<RunningStats>) -> Result<Self> {
        Self::from_parts(space, stats, Vec::new())
    }

    /// With `majorities`, it is free of scale.
    pub(crate) fn from_parts(space: &Space, stats: Option<RunningStats>, majorities: Vec<Majority>) -> Result<Self> {
        let mut encoder =
            if majorities.is_empty() { Self::new(space, stats.is_some()) } else { Self::scale_free(space) };
        let width = |stats: &Option<RunningStats>| stats.as_ref().map(RunningStats::width);
        if width(&stats) != width(&encoder.stats) || majorities.len() != encoder.majorities.len() {
            return Err(Error::Input("the normaliser does not fit the observations".into()));
        }
        (encoder.stats, encoder.majorities) = (stats, majorities);
        encoder.refresh();
        Ok(encoder)
    }

    /// The space of the observations.
    pub fn space(&self) -> &Space {
        &self.space
    }

    /// The running statistics, if observations are standardised.
    pub fn stats(&self) -> Option<&RunningStats> {
        self.stats.as_ref()
    }

    /// The value of the setting `normalize` that gives it; `false` if it has nothing to standardise.
    pub fn setting(&self) -> Auto<bool> {
        if self.majorities.is_empty() { self.stats.is_some().into() } else { Auto::Auto }
    }

    /// Makes its statistics weigh as much as `count` observations at least, so that new ones move them slowly.
    pub fn settle(&mut self, count: u64) {
        let Some(stats) = self.stats.as_mut().filter(|stats| stats.count() > 0) else { return };
        let times = count.div_ceil(stats.count());
        let moments: Vec<_> = (0..stats.width()).map(|column| (stats.mean(column), stats.variance(column))).collect();
        *stats = RunningStats::from_moments(times * stats.count(), moments);
        self.majorities.iter_mut().for_each(|majority| majority.lead = majority.lead.saturating_mul(times));
        self.refresh();
    }

    /// What it has learned, as named arrays.
    pub fn arrays(&self) -> BTreeMap<String, Array> {
        let column = |stats: &RunningStats, value: fn(&RunningStats, usize) -> f64| {
            (0..stats.width()).map(|column| value(stats, column) as f32).collect()
        };
        let of_stats = self.stats.iter().flat_map(|stats| {
            [
                ("count", vec![stats.count() as f32]),
                ("mean", column(stats, RunningStats::mean)),
                ("variance", column(stats, RunningStats::variance)),
                ("usual", self.majorities.iter().map(|usual| usual.value).collect()),
                (
                    "unusual",
                    self.majorities.iter().map(|usual| stats.count().saturating_sub(usual.lead) as f32).collect(),
                ),
            ]
        });
        let peaks = ("pixel_peaks", self.peaks().into_iter().map(f32::from).collect::<Vec<_>>());
        let arrays = of_stats.chain([peaks]).filter(|(_, values)| !values.is_empty());
        arrays.map(|(name, values)| (name.into(), Array { shape: vec![values.len()], values })).collect()
    }

    /// Takes on such arrays, which must have the same names and shapes.
    pub fn set_arrays(&mut self, arrays: &BTreeMap<String, Array>) -> Result<()> {
        Weights::check_shapes(self.arrays().into_iter().map(|(name, array)| (name, array.shape)), arrays.iter())?;
        let values =
            |name: &str| arrays.get(name).map_or(&[][..], |array| &array.values).iter().map(|&value| f64::from(value));
        if let Some((stats, count)) = self.stats.as_mut().zip(values("count").next()) {
            *stats = RunningStats::from_moments(count as u64, values("mean").zip(values("variance")));
            let majority = |(value, others)| Majority { value: value as f32, lead: (count - others) as u64 };
            self.majorities = values("usual").zip(values("unusual")).map(majority).collect();
        }
        self.set_peaks(&values("pixel_peaks").map(|peak| peak as u8).collect::<Vec<_>>());
        self.refresh();
        Ok(())
    }

    /// Each image's largest byte so far.
    pub(crate) fn peaks(&self) -> Vec<u8> {
        self.inputs.iter().filter(|input| input.part.pixels().is_some()).map(|input| input.peak).collect()
    }

    /// Images that are left over are taken to use all 255 levels.
    pub(crate) fn set_peaks(&mut self, peaks: &[u8]) {
        let images = self.inputs.iter_mut().filter(|input| input.part.pixels().is_some());
        images.enumerate().for_each(|(index, image)| image.peak = peaks.get(index).copied().unwrap_or(u8::MAX));
    }

    /// Each row's floats and pixels.
    fn rows<'a>(widths: Widths, obs: Obs<'a>) -> impl Iterator<Item = (&'a [f32], &'a [u8])> {
        let (floats, pixels) = obs.blocks();
        (0..obs.len() / (widths.floats + widths.pixels)).map(move |row| {
            (&floats[row * widths.floats..][..widths.floats], &pixels[row * widths.pixels..][..widths.pixels])
        })
    }

    /// Adds observations to the statistics. Nothing else changes them.
    pub fn observe(&mut self, obs: Obs<'_>) {
        let is_plain_image = |input: &&mut Input| input.part.pixels().is_some() && input.columns.is_empty();
        for Input { part, peak, .. } in self.inputs.iter_mut().filter(is_plain_image) {
            for (_, pixels) in Self::rows(self.widths, obs) {
                if *peak < CODES_BELOW {
                    *peak = pixels[part.range.clone()].iter().copied().fold(*peak, u8::max);
                }
            }
        }
        let Some(stats) = &mut self.stats else { return };
        let mut add = |stats: &mut RunningStats, rows: &[f32]| {
            stats.update(rows);
            for row in rows.chunks_exact(stats.width()) {
                self.majorities.iter_mut().zip(row).for_each(|(majority, &value)| majority.vote(value));
            }
        };
        match obs {
            Obs::Floats(values) if stats.width() == self.widths.floats => add(stats, values),
            Obs::Pixels(values) => stats.update(values),
            _ => {
                let mut row = Vec::with_capacity(stats.width());
                for (floats, pixels) in Self::rows(self.widths, obs) {
                    for Input { part, .. } in self.inputs.iter().filter(|input| !input.columns.is_empty()) {
                        match part.pixels() {
                            Some(_) => scale_bytes(&pixels[part.range.clone()], 1.0, &mut row),
                            None => row.extend_from_slice(&floats[part.range.clone()]),
                        }
                    }
                    add(stats, &row);
                    row.clear();
                }
            }
        }
        self.refresh();
    }

    /// If it is free of scale and has no statistics yet, makes every vector 0 until it has, so that no units reach training.
    #[doc(hidden)]
    #[inline]
    pub fn ignore_unknown_scales(&mut self) {
        if !self.majorities.is_empty() && self.stats.as_ref().is_some_and(|stats| stats.count() == 0) {
            self.scales.fill(0.0);
        }
    }

    fn refresh(&mut self) {
        let Some(stats) = &self.stats else { return };
        self.means.clear();
        self.means.extend((0..stats.width()).map(|column| stats.mean(column) as f32));
        self.scales.clear();
        self.scales.extend((0..stats.width()).map(|column| match self.majorities.get(column) {
            Some(_) if stats.count() == 0 => 1.0,
            Some(majority) => majority.scale(stats.count(), stats.variance(column)),
            None => (stats.variance(column) + 1e-8).sqrt().recip() as f32,
        }));
    }

    /// Each row's [mask](Space::MASK), which is empty if the space has none.
    pub fn masks<'a>(&self, obs: Obs<'a>) -> impl Iterator<Item = &'a [f32]> + use<'a> {
        let mask = self.mask.clone();
        Self::rows(self.widths, obs).map(move |(floats, _)| &floats[mask.clone()])
    }

    /// Whether observations have a mask.
    pub fn is_masked(&self) -> bool {
        !self.mask.is_empty()
    }

    /// The network's input: the observations themselves, or `features` overwritten with their encoding.
    pub fn encode<'a>(&self, obs: Obs<'a>, features: &'a mut Vec<f32>) -> Result<Obs<'a>> {
        features.clear();
        let (floats, pixels) = obs.blocks();
        match &self.inputs[..] {
            [image] if !pixels.is_empty() && self.stats.is_none() && image.pixel_scale() == PIXEL_SCALE => {
                return Ok(Obs::Pixels(pixels));
            }
            // With a single part, all rows are treated at once.
            [input] if input.choices.is_empty() && self.widths.pixels == 0 && self.mask.is_empty() => {
                match self.stats {
                    Some(_) => standardize(floats, &self.means, &self.scales, Self::CLIP, features),
                    None => return Ok(obs),
                }
            }
            inputs => {
                features.reserve(obs.len() / self.space.width() * self.space.units());
                for row in Self::rows(self.widths, obs) {
                    inputs.iter().try_for_each(|input| self.append(input, row, features))?;
                }
            }
        }
        Ok(Obs::Floats(features))
    }

    fn append(&self, input: &Input, (floats, pixels): (&[f32], &[u8]), features: &mut Vec<f32>) -> Result<()> {
        let (range, means, scales) =
            (input.part.range.clone(), &self.means[input.columns.clone()], &self.scales[input.columns.clone()]);
        match (input.part.pixels(), means.is_empty()) {
            (Some(_), true) => scale_bytes(&pixels[range], input.pixel_scale(), features),
            (Some(_), false) => standardize(&pixels[range], means, scales, Self::CLIP, features),
            (None, false) => standardize(&floats[range], means, scales, Self::CLIP, features),
            (None, true) if input.choices.is_empty() => features.extend_from_slice(&floats[range]),
            (None, true) => {
                for (&index, &choices) in floats[range].iter().zip(&input.choices) {
                    if index as usize >= choices || index as usize as f32 != index {
                        let label = input.part.label("an observation");
                        return Err(Error::Input(format!(
                            "{label} holds {index}, which is not an index below {choices}"
                        )));
                    }
                    let start = features.len();
                    features.resize(start + choices, 0.0);
                    features[start + index as usize] = 1.0;
                }
            }
        }
        Ok(())
    }
}

impl Persist for Encoder {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.stats.persist(archive)?;
        if let width @ 1.. = self.majorities.len() {
            archive.value("usual values", &mut self.majorities)?;
            archive.ensure("usual values", self.majorities.len() == width)?;
        }
        let mut peaks = if archive.is_restoring() { Vec::new() } else { self.peaks() };
        archive.description("pixel peaks", &mut peaks)?;
        self.set_peaks(&peaks);
        self.refresh();
        Ok(())
    }
}
