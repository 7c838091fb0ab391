//! Starting from what has been learned elsewhere, and keeping it while critics catch up.

use std::collections::BTreeMap;

use tallow_core::{Error, Persist, Policy, Result};
use tallow_models::{Architecture, Array, Layer, Network, NetworkPolicy, Recurrent};

use crate::player::Player;
use crate::reward_scale::RewardScale;
use crate::{Parameters, Trainables, tunable};

/// What a new agent can [start from](crate::Tunable::start_from).
#[non_exhaustive]
pub struct Start {
    /// The policy, with its normaliser.
    pub policy: NetworkPolicy,
    /// Its agent's parameters, if those are known. The groups `critics` and `value` are taken.
    pub parameters: Parameters,
    /// The scale of the rewards that those critics have learned.
    pub(crate) reward_scale: Option<RewardScale>,
}

tallow_core::brief_debug!(Start, |this| policy: this.policy);

impl From<NetworkPolicy> for Start {
    fn from(policy: NetworkPolicy) -> Self {
        Self { policy, parameters: Parameters::new(), reward_scale: None }
    }
}

/// The chains that lead to an action, with what depends on the other branches left out.
fn acting_chains(architecture: &Architecture) -> Vec<(&str, Vec<Layer>)> {
    let alone = |layer: &Layer| match *layer {
        Layer::Recurrent(memory) => Layer::Recurrent(Recurrent { states: 1, ..memory }),
        other => other,
    };
    let chains = architecture.chains().take(architecture.chains().count() + 1 - architecture.branches.len());
    chains.map(|(name, layers)| (name, layers.iter().map(alone).collect())).collect()
}

/// Names the first part in which the `given` policy differs from the agent's `own`.
fn check_fit(given: &NetworkPolicy, own: &NetworkPolicy) -> Result<()> {
    fn same<T: PartialEq + std::fmt::Debug>(part: impl std::fmt::Display, [given, own]: [T; 2]) -> Result<()> {
        let reason = || format!("the policy to start from has {given:?} for {part}, but this run has {own:?}");
        if given == own { Ok(()) } else { Err(Error::Setting(reason())) }
    }
    let both = [given, own];
    own.spaces().admit(given.spaces())?;
    same("`frame_stack`", both.map(NetworkPolicy::frame_stack))?;
    same(
        "`normalize`",
        both.map(|policy| policy.encoder.setting().fixed().map_or("auto".into(), |own| own.to_string())),
    )?;
    same("the name of its network", both.map(|policy| policy.architecture().name()))?;
    let [theirs, ours] = both.map(|policy| acting_chains(policy.architecture()));
    same("its chains", [&theirs, &ours].map(|chains| chains.iter().map(|chain| chain.0).collect::<Vec<_>>()))?;
    for ((chain, theirs), (_, ours)) in theirs.iter().zip(&ours) {
        for (index, (theirs, ours)) in theirs.iter().zip(ours).enumerate() {
            same(format_args!("layer {index} of `{chain}`"), [theirs, ours])?;
        }
        same(format_args!("the number of layers of `{chain}`"), [theirs.len(), ours.len()])?;
    }
    same("passing actions through tanh", both.map(|policy| policy.head().factors().iter().any(|own| own.squashes())))
}

impl Start {
    /// A normaliser that moves changes the policy, so one to start from [weighs](tallow_models::Encoder::settle) this much.
    pub const SETTLED: u64 = 1_000_000;

    pub(crate) fn of(player: &Player, parameters: Parameters) -> Self {
        Self { policy: player.policy.clone(), parameters, reward_scale: player.reward_scale.clone() }
    }

    pub(crate) fn give_to(&self, player: &mut Player, trainables: &Trainables) -> Result<()> {
        check_fit(&self.policy, &player.policy)?;
        let own = tunable::parameters(trainables, &player.policy.encoder)?;
        let mut policy = tunable::policy_arrays(&self.policy)?;
        policy.extend(self.parameters.get("policy").cloned().unwrap_or_default());
        // Any branch beside the acting one is taken where it fits.
        policy.retain(|name, array| own["policy"].get(name).is_some_and(|own| own.shape == array.shape));

        let mut given = self.parameters.clone();
        given.retain(|group, _| group == "critics" || group == "value");
        given.insert("policy".into(), policy);
        let followed = ["value", "critics", "policy"].into_iter().find(|group| own.contains_key(*group));
        for (target, source) in [("target", followed.unwrap_or_default()), ("target_policy", "policy")] {
            if let Some(arrays) = given.get(source).filter(|_| own.contains_key(target)) {
                given.insert(target.into(), arrays.clone());
            }
        }
        tunable::set_parameters(trainables, &mut player.policy.encoder, &given)?;
        player.policy.encoder.restore(&self.policy.encoder.clone().save()?)?;
        player.reward_scale.iter_mut().zip(&self.reward_scale).for_each(|(own, given)| own.take_on(given));
        Ok(())
    }
}

/// A copy of all that an agent acts by, so that an update can leave its critics alone changed.
pub(crate) struct Held(Trainables, BTreeMap<String, Array>);

impl Held {
    pub fn new(mut trainables: Trainables, actor: &Network) -> Result<Self> {
        trainables.retain(|(group, ..)| ["policy", "target_policy", "temperature"].contains(group));
        let mut arrays = BTreeMap::new();
        for (_, name, trainable) in trainables.iter().filter(|(group, ..)| *group != "target_policy") {
            arrays.extend(trainable.arrays(name)?);
        }
        for critic in &actor.architecture().branches[1..] {
            arrays.retain(|name: &String, _| !name.starts_with(&format!("{}.", critic.name)));
        }
        Ok(Self(trainables, arrays))
    }

    /// Undoes what has happened to it since.
    pub fn put_back(self) -> Result<()> {
        Ok(self.0.iter().try_for_each(|(_, name, trainable)| trainable.set_arrays(name, &self.1))?)
    }
}
