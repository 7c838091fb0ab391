use std::slice::ChunksExact;

use tallow_core::{EnvSpec, Error, Obs, Policy, Result, Rng, Spaces, check};
use tallow_kernels::Pool;

use crate::format::{self, Contents};
use crate::{Encoder, Head, Infer, PolicyFile, Weights, as_input};

/// A policy that encodes observations, runs a network, and reads its action from the first branch.
///
/// A clone is a snapshot, which training no longer changes.
pub struct NetworkPolicy {
    spaces: Spaces,
    /// What turns observations into the network's input; it holds the normaliser.
    pub encoder: Encoder,
    network: Box<dyn Infer>,
    head: Head,
    /// The width of the first branch.
    outputs: usize,
    features: Vec<f32>,
}

tallow_core::brief_debug!(NetworkPolicy, |this| spaces: this.spaces, network: this.network.architecture(), head: this.head);

impl NetworkPolicy {
    /// A policy with no spread, whose head is [`Head::greedy`]. With a `&Network` it follows that network's training.
    pub fn new(spaces: &Spaces, encoder: Encoder, network: impl Into<Box<dyn Infer>>, squashed: bool) -> Result<Self> {
        Self::with_head(spaces, encoder, network, Head::greedy(&spaces.action, squashed))
    }

    /// A policy that reads its actions through `head`.
    pub fn with_head(
        spaces: &Spaces,
        encoder: Encoder,
        network: impl Into<Box<dyn Infer>>,
        head: Head,
    ) -> Result<Self> {
        spaces.validate()?;
        let network = network.into();
        let architecture = network.architecture();
        let outputs = architecture.outputs().next().unwrap_or(0);
        head.validate(&spaces.action, outputs)?;
        if architecture.inputs != spaces.obs.units() || architecture.side_inputs != 0 {
            return Err(Error::Setting(format!("the network's input does not fit {} observations", spaces.obs)));
        }
        format::check_size(spaces, architecture, encoder.stats().is_some())?;
        Ok(Self { spaces: spaces.clone(), encoder, network, head, outputs, features: Vec::new() })
    }

    /// Shares a loaded policy's passes between the threads of `pool`, which pays for large batches and for images.
    #[must_use]
    pub fn with_pool(mut self, pool: Pool) -> Self {
        self.network.use_pool(pool);
        self
    }

    /// How outputs give an action.
    pub fn head(&self) -> &Head {
        &self.head
    }

    /// The head's [learned standard deviations](Head::deviations_mut).
    pub fn deviations_mut(&mut self) -> impl Iterator<Item = &mut f32> {
        self.head.deviations_mut()
    }

    /// A copy of the network's weights.
    pub fn weights(&self) -> Result<Weights> {
        self.network.weights()
    }

    /// The first branch's output for each row of `obs`, all finite.
    pub fn outputs(&mut self, obs: Obs<'_>) -> Result<ChunksExact<'_, f32>> {
        self.run(obs).map(|(_, outputs)| outputs)
    }

    /// Has `choose` turn each row of outputs into an action: an index, or values on a scale of ±1.
    #[inline]
    pub fn choose(
        &mut self,
        obs: Obs<'_>,
        actions: &mut [f32],
        mut choose: impl FnMut(&Head, &[f32], &mut [f32]),
    ) -> Result<()> {
        let width = self.spaces.action.width();
        let (head, outputs) = self.run(obs)?;
        check::length("actions", actions.len(), outputs.len() * width)?;
        outputs.zip(actions.chunks_exact_mut(width)).for_each(|(output, action)| choose(head, output, action));
        Ok(())
    }

    fn to_env_units(&self, actions: &mut [f32]) {
        self.spaces.action.scale_from_unit(actions);
        if self.spaces.presentation.rounds_actions() {
            actions.iter_mut().for_each(|action| *action = action.round_ties_even());
        }
    }

    fn run(&mut self, obs: Obs<'_>) -> Result<(&Head, ChunksExact<'_, f32>)> {
        self.spaces.check_obs("obs", obs, obs.len() / self.spaces.obs.width())?;
        if check::first_not_finite(obs.blocks().0).is_some() {
            return Err(Error::NotFinite("an observation".into()));
        }
        let encoded = self.encoder.encode(obs, &mut self.features)?;
        let outputs = self.network.infer(as_input(encoded))?;
        if check::first_not_finite(outputs).is_some() {
            return Err(Error::NotFinite("the network's output".into()));
        }
        Ok((&self.head, outputs.chunks_exact(self.outputs)))
    }
}

impl Clone for NetworkPolicy {
    fn clone(&self) -> Self {
        Self {
            spaces: self.spaces.clone(),
            encoder: self.encoder.clone(),
            network: self.network.snapshot(),
            head: self.head.clone(),
            outputs: self.outputs,
            features: Vec::new(),
        }
    }
}

impl Policy for NetworkPolicy {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> Result<()> {
        self.choose(obs, actions, Head::best)?;
        self.to_env_units(actions);
        Ok(())
    }

    fn sample(&mut self, obs: Obs<'_>, rng: &mut Rng, actions: &mut [f32]) -> Result<()> {
        self.choose(obs, actions, |head, output, action| head.draw(output, rng, action))?;
        self.to_env_units(actions);
        Ok(())
    }

    fn can_reopen(&self) -> bool {
        true
    }

    fn reopen(&self, bytes: &[u8]) -> Result<Box<dyn Policy>> {
        Ok(Box::new(PolicyFile::from_bytes(bytes, &self.network)?.policy))
    }

    fn to_bytes(&self, env: &EnvSpec) -> Result<Vec<u8>> {
        format::write(Contents {
            env: env.clone(),
            spaces: self.spaces.clone(),
            normalizer: self.encoder.stats().cloned(),
            weights: self.weights()?,
            head: self.head.clone(),
        })
    }
}
