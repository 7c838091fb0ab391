use tallow_core::{EnvSpec, Error, Obs, Policy, Spaces, check};

use crate::distribution::argmax;
use crate::{Encoder, Network, Result, policy_file};

/// A policy that reads its action from the first branch of a network.
///
/// For discrete actions that is the highest output. For continuous ones it is the first outputs,
/// squashed by tanh or else clipped, and then scaled to the environment's bounds.
#[derive(Clone)]
pub struct NetworkPolicy {
    pub(crate) spaces: Spaces,
    /// What turns observations into the network's input; it holds the normaliser.
    pub encoder: Encoder,
    pub(crate) network: Network,
    pub(crate) squashed: bool,
    features: Vec<f32>,
    outputs: Vec<f32>,
}

tallow_core::brief_debug!(NetworkPolicy, |this| spaces: this.spaces, network: this.network);

impl NetworkPolicy {
    /// A policy that acts with `network`, and so follows its training.
    pub fn new(spaces: &Spaces, encoder: Encoder, network: &Network, squashed: bool) -> Result<Self> {
        spaces.validate()?;
        let architecture = network.architecture();
        // Outputs beyond a continuous action's hold its spread. Beyond discrete ones they would be misread.
        let outputs = architecture.outputs().next().unwrap_or(0);
        let enough_outputs =
            spaces.action.choices().map_or(outputs >= spaces.action.width(), |choices| outputs == choices);
        if architecture.inputs != spaces.obs.units() || architecture.side_inputs != 0 || !enough_outputs {
            return Err(Error::Setting(format!(
                "the network, whose first branch has {outputs} outputs, does not fit {spaces}"
            ))
            .into());
        }
        Ok(Self {
            spaces: spaces.clone(),
            encoder,
            network: network.clone(),
            squashed,
            features: Vec::new(),
            outputs: Vec::new(),
        })
    }

    /// The network.
    pub fn network(&self) -> &Network {
        &self.network
    }

    /// The first branch's output for each row of `obs`, all finite.
    pub fn outputs(&mut self, obs: Obs<'_>) -> Result<std::slice::ChunksExact<'_, f32>> {
        self.spaces.check_obs("obs", obs, obs.len() / self.spaces.obs.width())?;
        if obs.floats().and_then(check::first_not_finite).is_some() {
            return Err(Error::NotFinite("an observation".into()).into());
        }
        self.network.infer(self.encoder.encode(obs, &mut self.features)?, &mut self.outputs)?;
        if check::first_not_finite(&self.outputs).is_some() {
            return Err(Error::NotFinite("the network's output".into()).into());
        }
        Ok(self.outputs.chunks_exact(self.network.architecture().outputs().next().unwrap_or(1)))
    }
}

impl Policy for NetworkPolicy {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> tallow_core::Result<()> {
        let (width, choices, squashed) = (self.spaces.action.width(), self.spaces.action.choices(), self.squashed);
        let outputs = self.outputs(obs)?;
        check::length("actions", actions.len(), outputs.len() * width)?;
        for (action, output) in actions.chunks_exact_mut(width).zip(outputs) {
            match choices {
                Some(_) => action[0] = argmax(output) as f32,
                None if squashed => action.iter_mut().zip(output).for_each(|(action, output)| *action = output.tanh()),
                None => action.copy_from_slice(&output[..width]),
            }
        }
        self.spaces.action.scale_from_unit(actions);
        Ok(())
    }

    fn to_bytes(&self, env: &EnvSpec) -> tallow_core::Result<Vec<u8>> {
        Ok(policy_file::write(self, env)?)
    }
}
