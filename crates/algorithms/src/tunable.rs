//! What a front end may do to an agent besides training it.

use std::collections::BTreeMap;

use tallow_core::{Agent, Archive, Progress, Result, check};
use tallow_models::{Array, Encoder, Interrupt, NetworkPolicy, Trainable};

use crate::{Cloned, Demonstrations, Start};

/// Arrays by their group, such as `policy`, `critics` or `normalizer`, and by their name.
pub type Parameters = BTreeMap<String, BTreeMap<String, Array>>;

/// Each thing that an agent trains, with its group and, for a single variable, its name.
#[doc(hidden)]
pub type Trainables = Vec<(&'static str, &'static str, Trainable)>;

const NORMALIZER: &str = "normalizer";

/// A share of an agent's state. The three together are all of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Share {
    /// Weights, optimizers, normalisers and random streams, which fit any number of lanes.
    Learned,
    /// What belongs to the episodes under way.
    Lanes,
    /// The replay buffer, if it has one.
    Buffer,
}

/// An agent whose parts can be read and changed between steps. Every built-in one is.
pub trait Tunable: Agent {
    /// Whether the step that has just been recorded ends a rollout, which updates may follow.
    fn ends_rollout(&self) -> bool;

    /// Holds a setting at `value` from now on, and returns whether it is one that can change in place.
    fn adjust(&mut self, key: &str, value: f64) -> bool;

    /// The chance of a random choice at this point.
    fn exploration_rate(&self, _progress: Progress) -> f64 {
        0.0
    }

    /// The number of transitions in its buffer, and about how many bytes they take.
    fn buffer_size(&self) -> (usize, f64) {
        (0, 0.0)
    }

    /// A copy of every weight and statistic.
    fn parameters(&self) -> Result<Parameters>;

    /// Takes on those that are given. After an error it is as it was.
    fn set_parameters(&mut self, given: &Parameters) -> Result<()>;

    /// A copy of what it has learned, for another agent to start from.
    fn to_start(&self) -> Result<Start>;

    /// Takes on that policy and any critics. An error names the first part that does not fit, and changes nothing.
    fn start_from(&mut self, start: &Start) -> Result<()>;

    /// Fits its policy to the demonstrated actions. Whole transitions also go into its buffer, if it has one.
    fn pretrain(&mut self, demonstrations: &Demonstrations) -> Result<Cloned>;

    /// Saves or restores one share of its state.
    fn persist_share(&mut self, share: Share, archive: &mut Archive<'_>) -> Result<()>;

    /// Has a round of updates end early, with `Interrupted`, once `interrupt` says so. The agent can then go on.
    fn interrupt_by(&mut self, interrupt: Interrupt);
}

pub(crate) fn parameters(trainables: &Trainables, encoder: &Encoder) -> Result<Parameters> {
    let mut all = Parameters::from([(NORMALIZER.into(), encoder.arrays())]);
    for (group, name, trainable) in trainables {
        all.entry((*group).into()).or_default().extend(trainable.arrays(name)?);
    }
    all.retain(|_, arrays| !arrays.is_empty());
    Ok(all)
}

/// The group `policy`, as far as a policy holds it.
pub(crate) fn policy_arrays(policy: &NetworkPolicy) -> Result<BTreeMap<String, Array>> {
    let mut arrays = policy.weights()?.tensors;
    let values: Vec<_> = policy.head().clone().deviations_mut().map(|deviation| deviation.ln()).collect();
    arrays.extend((!values.is_empty()).then(|| ("log_std".into(), Array { shape: vec![values.len()], values })));
    Ok(arrays)
}

pub(crate) fn set_parameters(trainables: &Trainables, encoder: &mut Encoder, given: &Parameters) -> Result<()> {
    let mut all = parameters(trainables, encoder)?;
    for (group, arrays) in given {
        let unknown = check::unknown("group of parameters", group, all.keys().map(String::as_str));
        let own = all.get_mut(group).ok_or(unknown)?;
        for (name, array) in arrays {
            let unknown = || check::unknown("parameter", name, own.keys().map(String::as_str));
            let shape = &own.get(name).ok_or_else(unknown)?.shape;
            check::require(
                name,
                format_args!("{:?}", array.shape),
                array.shape == *shape,
                format_args!("of the shape {shape:?}"),
            )?;
            check::length(name, array.values.len(), shape.iter().product())?;
            check::require(name, "NaN or infinite", check::first_not_finite(&array.values).is_none(), "finite")?;
            own.insert(name.clone(), array.clone());
        }
    }
    for (group, name, trainable) in trainables.iter().filter(|(group, ..)| given.contains_key(*group)) {
        trainable.set_arrays(name, &all[*group])?;
    }
    // Statistics that have been through `f32` are not quite the same, so unchanged ones stay as they are.
    all.get(NORMALIZER)
        .filter(|arrays| **arrays != encoder.arrays())
        .map_or(Ok(()), |arrays| encoder.set_arrays(arrays))
}
