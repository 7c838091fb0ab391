//! Behavioural cloning: fitting a policy to demonstrated actions, for as long as that helps on rows that are held out.

use std::ops::Range;

use tallow_core::rand::seq::SliceRandom;
use tallow_core::{ObsBuffer, Policy};
use tallow_models::candle_core::DType;
use tallow_models::distribution::Choices;
use tallow_models::{Factor, Network, Optimizer, Result, Rule, Tensor, mean_value};

use crate::player::Player;
use crate::{Demonstrations, Start};

/// The standard deviation of continuous actions afterwards, on the scale of ±1.
pub(crate) const SPREAD: f64 = 0.2;
/// One stretch of rows in so many is held out. Neighbours are alike, so single rows would not show overfitting.
const HELD_OUT: usize = 10;
const BATCH_ROWS: usize = 128;
const UPDATES_PER_CHECK: usize = 200;
/// After so many checks without a gain of 1%, it goes back to the best weights, and on to the next rate or to its end.
const PATIENCE: usize = 3;
const LEARNING_RATES: [f64; 2] = [2e-3, 3e-4];
const MAX_CHECKS: usize = 100;
const MAX_CHECKED_ROWS: usize = 4_096;

/// How cloning went.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Cloned {
    /// The number of demonstrated steps.
    pub rows: usize,
    /// The number of updates.
    pub updates: usize,
    /// On the rows that were held out: the cross-entropy of choices, plus the squared error of values within ±1.
    pub loss: f64,
    /// The number of transitions that went into the replay buffer.
    pub buffered: usize,
}

impl std::fmt::Display for Cloned {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { rows, updates, loss, buffered } = self;
        write!(f, "cloned {rows} steps in {updates} updates, to a loss of {loss:.4} on those that were held out")?;
        if *buffered > 0 { write!(f, "; {buffered} are in the replay buffer") } else { Ok(()) }
    }
}

struct Pupil<'a> {
    player: &'a Player,
    demonstrations: &'a Demonstrations,
}

impl Pupil<'_> {
    /// The mean loss on these rows.
    fn loss(&self, network: &Network, rows: &[usize]) -> Result<Tensor> {
        let Self { player, demonstrations } = *self;
        let (backend, mut stack) = (&player.backend, demonstrations.stack(player.policy.frame_stack()));
        let mut obs = ObsBuffer::default();
        obs.resize(player.policy.encoder.space(), 0);
        rows.iter().try_for_each(|&row| obs.extend(demonstrations.seen(row, stack.as_mut())))?;
        let actions: Vec<_> = rows.iter().flat_map(|&row| demonstrations.action(row)).copied().collect();
        let actions = backend.tensor(&actions, (rows.len(), actions.len() / rows.len()))?;
        let memory = network.architecture().memory().map(|layer| {
            let mut side = vec![0.0; rows.len() * layer.side()];
            for (at, pair) in (1..).zip(rows.windows(2)) {
                side[at * layer.side()] = (pair[0] + 1 == pair[1] && demonstrations.follows(pair[1])).into();
            }
            backend.tensor(&side, (rows.len(), layer.side()))
        });
        let (input, memory) = (player.encode(obs.view())?, memory.transpose()?);
        let (output, mut losses) = if network.architecture().branches.len() == 1 {
            network.forward_with(&input, memory.as_ref()).map(|[output]| (output, Vec::new()))?
        } else {
            // An optimizer needs a gradient for every weight, and the critic's is 0.
            let [output, value] = network.forward_with(&input, memory.as_ref())?;
            (output, vec![(value.sum_all()? * 0.0)?])
        };

        let (mask, mut ends) = (player.mask(obs.view())?, [0; 3]);
        for factor in player.policy.head().factors() {
            let mut next = |which: usize, matrix: &Tensor, width: usize| {
                ends[which] += width;
                matrix.narrow(1, ends[which] - width, width)?.contiguous()
            };
            let (own, action) = (next(0, &output, factor.outputs())?, next(1, &actions, factor.width())?);
            losses.push(match factor.choices() {
                Some(choices) => {
                    let mask = mask.as_ref().map(|mask| next(2, mask, choices)).transpose()?;
                    let logits = own.reshape((rows.len(), choices, ()))?.mean(2)?;
                    let policy = Choices::new(&[choices], backend)?.softmax(&logits, mask.as_ref())?;
                    policy.log_prob(&action.to_dtype(DType::U32)?)?.mean_all()?.neg()?
                }
                None => continuous_loss(factor, &own, &action)?,
            });
        }
        Ok(Tensor::stack(&losses, 0)?.sum_all()?)
    }
}

/// The squared error of the best action, and of any spread that the network gives from [`SPREAD`].
fn continuous_loss(factor: &Factor, output: &Tensor, action: &Tensor) -> Result<Tensor> {
    let (mean, width) = (output.narrow(1, 0, factor.width())?, factor.width());
    // A mean beyond its bound acts as the bound does.
    let error = match factor.squashes() {
        true => (mean.tanh()? - action)?,
        false => {
            ((&mean * action)?.ge(1.0)? * action.abs()?.ge(1.0)?)?.where_cond(&mean.zeros_like()?, &(mean - action)?)?
        }
    };
    let spread = match factor {
        Factor::Squashed { .. } => SPREAD.ln(),
        Factor::Softplus { .. } => SPREAD.powi(2).exp_m1().ln(),
        _ => return Ok(error.sqr()?.mean_all()?),
    };
    let spread_error = ((output.narrow(1, width, width)? - spread)? * 0.1)?;
    Ok((error.sqr()?.mean_all()? + spread_error.sqr()?.mean_all()?)?)
}

/// The stretches of rows to learn from, and some of the rows that are held out.
fn split(rows: usize, is_recurrent: bool) -> (Vec<Range<usize>>, Vec<usize>) {
    let length = (rows / (2 * HELD_OUT)).clamp(1, if is_recurrent { 256 } else { 100 });
    let stretches = (0..rows).step_by(length).map(|start| start..rows.min(start + length)).enumerate();
    let (held_out, kept): (Vec<_>, Vec<_>) = stretches.partition(|(index, _)| index % HELD_OUT == 1);
    let checked = held_out.iter().step_by((held_out.len() * length).div_ceil(MAX_CHECKED_ROWS));
    let kept = kept.into_iter().map(|(_, stretch)| stretch);
    let kept = if is_recurrent { kept.collect() } else { kept.flatten().map(|row| row..row + 1).collect() };
    (kept, checked.flat_map(|(_, stretch)| stretch.clone()).collect())
}

/// Fits the first branch of `actor`, and has `constrain` follow each update.
pub(crate) fn clone_actions(
    player: &mut Player,
    actor: &Network,
    demonstrations: &Demonstrations,
    constrain: impl Fn() -> Result<()>,
) -> Result<Cloned> {
    let (rows, frames) = (demonstrations.rows(), player.policy.frame_stack());
    let is_recurrent = actor.architecture().memory().is_some();
    demonstrations.check_fit(player.policy.spaces(), is_recurrent || frames > 1)?;
    let (mut stack, mut rng) = (demonstrations.stack(frames), player.exploration.clone());
    (0..rows).for_each(|row| player.policy.encoder.observe(demonstrations.seen(row, stack.as_mut())));
    player.policy.encoder.settle(Start::SETTLED);

    let (pupil, (mut stretches, held_out)) = (Pupil { player, demonstrations }, split(rows, is_recurrent));
    let held_out_loss = || {
        let sums = held_out.chunks(4 * BATCH_ROWS).map(|rows| {
            Ok(mean_value(&pupil.loss(&actor.detached(), rows)?)? * rows.len() as f64 / held_out.len() as f64)
        });
        sums.sum::<Result<f64>>()
    };
    let mut order = std::iter::repeat_with(|| {
        stretches.shuffle(&mut rng);
        stretches.clone()
    })
    .flatten();
    let mut optimizer = Optimizer::new([actor], Rule::adam(1e-8), &player.backend)?;
    let (best, mut lowest, mut checks) = (actor.deep_copy()?, held_out_loss()?, 0);
    for learning_rate in LEARNING_RATES {
        let mut patience = PATIENCE;
        while patience > 0 && checks < MAX_CHECKS {
            for _ in 0..UPDATES_PER_CHECK {
                player.backend.check_interrupt()?;
                let mut batch = Vec::new();
                while batch.len() < BATCH_ROWS {
                    batch.extend(order.next().unwrap_or_default());
                }
                optimizer.minimize(&pupil.loss(&actor.in_training(), &batch)?, learning_rate)?;
                constrain()?;
            }
            let loss = held_out_loss()?;
            (checks, patience) = (checks + 1, if loss < 0.99 * lowest - 1e-4 { PATIENCE } else { patience - 1 });
            if loss < lowest {
                lowest = loss;
                best.follow(actor, 1.0)?;
            }
        }
        actor.follow(&best, 1.0)?;
    }
    Ok(Cloned { rows, updates: checks * UPDATES_PER_CHECK, loss: lowest, buffered: 0 })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn about_a_tenth_is_held_out_and_never_learned_from() {
        for (rows, is_recurrent, expected) in [(2, false, 1), (1_000, false, 100), (10_000, true, 1_024)] {
            let (kept, held_out) = split(rows, is_recurrent);
            let mut all: Vec<_> = kept.into_iter().flatten().chain(held_out.iter().copied()).collect();
            all.sort_unstable();
            assert_eq!((all, held_out.len()), ((0..rows).collect(), expected));
        }
    }
}
