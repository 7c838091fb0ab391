//! From a network's outputs to an action.

use serde::{Deserialize, Serialize};
use tallow_core::{Error, Part, Result, Rng, Space};

/// The position of the largest value; of equal ones, the first.
pub fn argmax(values: &[f32]) -> usize {
    (1..values.len()).fold(0, |best, index| if values[index] > values[best] { index } else { best })
}

/// How some neighbouring outputs give some neighbouring values of an action.
///
/// Continuous values are on a scale of ±1, and are clipped only on their way to the environment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Factor {
    /// A logit for each choice.
    Categorical {
        /// The number of choices.
        choices: usize,
    },
    /// A value for each choice. The highest is always taken.
    Values {
        /// The number of choices.
        choices: usize,
    },
    /// Quantiles of the return for each choice in turn. The choice with the highest mean is always taken.
    Quantiles {
        /// The number of choices.
        choices: usize,
        /// The number of quantiles for each.
        quantiles: usize,
    },
    /// The values themselves, with no spread.
    Point {
        /// The number of values.
        width: usize,
        /// Whether they pass through tanh.
        squashed: bool,
    },
    /// Means, with a spread that is the same in every state.
    Gaussian {
        /// The standard deviation of each value.
        deviations: Vec<f32>,
    },
    /// Means that pass through tanh, then variances that pass through softplus.
    Softplus {
        /// The number of values.
        width: usize,
    },
    /// Means, then log-σ. A draw passes through tanh.
    Squashed {
        /// The number of values.
        width: usize,
    },
}

impl Factor {
    /// The floor under a softplus variance, which keeps the log-density finite.
    pub const MIN_VARIANCE: f32 = 1e-3;
    /// The bounds on a squashed Gaussian's log-σ, as in Stable-Baselines3.
    pub const LOG_STD_RANGE: (f32, f32) = (-20.0, 2.0);

    /// Whether both pick one of some choices.
    pub fn both_choose(&self, other: &Self) -> bool {
        self.choices().is_some() && other.choices().is_some()
    }

    /// The number of choices, if it picks one.
    pub fn choices(&self) -> Option<usize> {
        match self {
            Self::Categorical { choices } | Self::Values { choices } | Self::Quantiles { choices, .. } => {
                Some(*choices)
            }
            _ => None,
        }
    }

    /// How many outputs each choice has.
    pub(crate) fn outputs_per_choice(&self) -> usize {
        if let Self::Quantiles { quantiles, .. } = self { *quantiles } else { 1 }
    }

    /// How many values of the action it writes.
    pub fn width(&self) -> usize {
        match self {
            Self::Categorical { .. } | Self::Values { .. } | Self::Quantiles { .. } => 1,
            Self::Gaussian { deviations } => deviations.len(),
            Self::Point { width, .. } | Self::Softplus { width } | Self::Squashed { width } => *width,
        }
    }

    /// How many outputs it reads.
    pub fn outputs(&self) -> usize {
        match self {
            Self::Softplus { width } | Self::Squashed { width } => width.saturating_mul(2),
            _ => self.choices().unwrap_or(self.width()).saturating_mul(self.outputs_per_choice()),
        }
    }

    /// Whether the best action is the tanh of the first outputs.
    pub fn squashes(&self) -> bool {
        matches!(self, Self::Point { squashed: true, .. } | Self::Softplus { .. } | Self::Squashed { .. })
    }

    fn best(&self, output: &[f32], action: &mut [f32]) {
        match self {
            Self::Categorical { .. } | Self::Values { .. } => action[0] = argmax(output) as f32,
            Self::Quantiles { quantiles, .. } => {
                let totals = output.chunks_exact(*quantiles).map(|own| own.iter().sum::<f32>());
                let best = totals.enumerate().reduce(|best, next| if next.1 > best.1 { next } else { best });
                action[0] = best.map_or(0.0, |(choice, _)| choice as f32);
            }
            _ if self.squashes() => action.iter_mut().zip(output).for_each(|(action, mean)| *action = mean.tanh()),
            _ => action.copy_from_slice(&output[..action.len()]),
        }
    }

    /// Draws from one row of outputs. `normal` gives the standard normal noise for each continuous value in turn.
    fn draw(&self, output: &[f32], rng: &mut Rng, normal: &mut impl FnMut(&mut Rng) -> f32, action: &mut [f32]) {
        let (means, spreads) = output.split_at(action.len());
        let mut each = |spreads: &[f32], draw: fn(f32, f32, f32) -> f32| {
            for ((action, &mean), &spread) in action.iter_mut().zip(means).zip(spreads) {
                *action = draw(mean, spread, normal(rng));
            }
        };
        match self {
            Self::Categorical { .. } => action[0] = Self::draw_choice(output, rng) as f32,
            Self::Values { .. } | Self::Quantiles { .. } | Self::Point { .. } => self.best(output, action),
            Self::Gaussian { deviations } => each(deviations, |mean, deviation, noise| mean + deviation * noise),
            Self::Softplus { .. } => each(spreads, |mean, spread, noise| {
                let variance = spread.max(0.0) + (-spread.abs()).exp().ln_1p();
                mean.tanh() + variance.max(Self::MIN_VARIANCE).sqrt() * noise
            }),
            Self::Squashed { .. } => each(spreads, Self::squash),
        }
    }

    /// tanh(μ + σ·noise).
    #[doc(hidden)]
    pub fn squash(mean: f32, log_std: f32, noise: f32) -> f32 {
        (mean + log_std.clamp(Self::LOG_STD_RANGE.0, Self::LOG_STD_RANGE.1).exp() * noise).tanh()
    }

    /// Draws an index from the softmax of `logits`.
    #[doc(hidden)]
    pub fn draw_choice(logits: &[f32], rng: &mut Rng) -> usize {
        let highest = logits[argmax(logits)];
        let odds = |logit: &f32| if *logit == highest { 1.0 } else { (logit - highest).exp() };
        let mut mass = rng.uniform(0.0, logits.iter().map(odds).sum::<f32>().into()) as f32;
        let exhausts = |logit| {
            mass -= odds(logit);
            mass < 0.0
        };
        logits.iter().position(exhausts).unwrap_or_else(|| argmax(logits))
    }
}

/// How a network's outputs give an action: independent factors, each reading and writing its share in turn.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Head(Vec<Factor>);

impl Head {
    /// A head for `action`, whose choices and continuous values get the factors that these make from their size.
    pub fn new(action: &Space, discrete: impl Fn(usize) -> Factor, continuous: impl Fn(usize) -> Factor) -> Self {
        let factors = |run: &[Part]| match run[0].space.is_discrete() {
            true => run[0].space.choice_counts().into_iter().map(&discrete).collect(),
            false => vec![continuous(run.iter().map(|part| part.range.len()).sum())],
        };
        let parts = action.parts();
        Self(
            parts
                .chunk_by(|first, second| first.space.is_continuous() && second.space.is_continuous())
                .flat_map(factors)
                .collect(),
        )
    }

    /// A head with no spread: the highest output, or the first outputs, through tanh if `squashed`.
    pub fn greedy(action: &Space, squashed: bool) -> Self {
        Self::new(action, |choices| Factor::Values { choices }, |width| Factor::Point { width, squashed })
    }

    /// A head whose draws stay within the bounds: the softmax of logits, or a squashed Gaussian.
    pub fn stochastic(action: &Space) -> Self {
        Self::new(action, |choices| Factor::Categorical { choices }, |width| Factor::Squashed { width })
    }

    /// The factors.
    pub fn factors(&self) -> &[Factor] {
        &self.0
    }

    /// How many outputs it reads.
    pub fn outputs(&self) -> usize {
        self.0.iter().map(Factor::outputs).fold(0, usize::saturating_add)
    }

    /// Whether a draw can differ from the best action.
    pub fn is_stochastic(&self) -> bool {
        !self
            .0
            .iter()
            .all(|factor| matches!(factor, Factor::Values { .. } | Factor::Quantiles { .. } | Factor::Point { .. }))
    }

    /// The standard deviations that are the same in every state, which training changes.
    pub fn deviations_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.0
            .iter_mut()
            .flat_map(|factor| if let Factor::Gaussian { deviations } = factor { &mut deviations[..] } else { &mut [] })
    }

    /// Makes the outputs of each choice that one row's [mask](Space::MASK) rules out −∞, so that it is never taken.
    pub(crate) fn rule_out(&self, mut mask: &[f32], mut output: &mut [f32]) {
        for factor in &self.0 {
            let own = output.split_off_mut(..factor.outputs()).unwrap_or_default();
            let flags = mask.split_off(..factor.choices().unwrap_or(0)).unwrap_or_default();
            own.chunks_exact_mut(factor.outputs_per_choice())
                .zip(flags)
                .filter(|(_, flag)| **flag == 0.0)
                .for_each(|(outputs, _)| outputs.fill(f32::NEG_INFINITY));
        }
    }

    /// The position of the first value of the action for which one row's mask allows no choice.
    pub fn first_blocked(&self, mut mask: &[f32]) -> Option<usize> {
        let mut end = 0;
        self.0.iter().find_map(|factor| {
            end += factor.width();
            mask.split_off(..factor.choices()?)?.iter().all(|&flag| flag == 0.0).then_some(end - 1)
        })
    }

    /// Writes the best action for one row of outputs.
    #[inline]
    pub fn best(&self, output: &[f32], action: &mut [f32]) {
        self.for_each(output, action, Factor::best);
    }

    /// With this `chance` for each, replaces the choices in `action` by random ones that its `mask` allows.
    #[inline]
    pub fn perturb(&self, chance: f64, mut mask: &[f32], rng: &mut Rng, mut action: &mut [f32]) {
        for factor in &self.0 {
            if let (Some([choice]), Some(choices)) = (action.split_off_mut(..factor.width()), factor.choices()) {
                let flags = mask.split_off(..choices).unwrap_or_default();
                if rng.chance(chance) {
                    *choice = rng.legal_choice(choices, flags) as f32;
                }
            }
        }
    }

    /// Draws an action for one row of outputs.
    #[inline]
    pub fn draw(&self, output: &[f32], rng: &mut Rng, action: &mut [f32]) {
        self.draw_with(output, rng, Rng::normal, action);
    }

    /// As [`draw`](Self::draw), with the standard normal noise for each continuous value coming from `normal`.
    #[inline]
    pub fn draw_with(
        &self,
        output: &[f32],
        rng: &mut Rng,
        mut normal: impl FnMut(&mut Rng) -> f32,
        action: &mut [f32],
    ) {
        self.for_each(output, action, |factor, output, action| factor.draw(output, rng, &mut normal, action));
    }

    #[inline]
    fn for_each(&self, mut output: &[f32], mut action: &mut [f32], mut work: impl FnMut(&Factor, &[f32], &mut [f32])) {
        for factor in &self.0 {
            let shares = output.split_off(..factor.outputs()).zip(action.split_off_mut(..factor.width()));
            let (output, action) = shares.expect("the row and the action fit the head");
            work(factor, output, action);
        }
    }

    /// Refuses a head that does not give members of `action` from rows of `outputs` values.
    pub(crate) fn validate(&self, action: &Space, outputs: usize) -> Result<()> {
        let shape = |factor: &Factor| (factor.choices(), factor.width());
        let fits_space = self.0.iter().map(shape).eq(Self::greedy(action, false).0.iter().map(shape))
            && self.0.iter().all(|factor| factor.outputs_per_choice() > 0);
        // Outputs beyond a point's may hold a spread that the head does not know. Beyond choices they would be misread.
        let allows_more = matches!(self.0.last(), Some(Factor::Point { .. }));
        if fits_space && (outputs == self.outputs() || (allows_more && outputs > self.outputs())) {
            return Ok(());
        }
        Err(Error::Setting(format!(
            "the network, whose first branch has {outputs} outputs, does not fit {action} actions"
        )))
    }
}
