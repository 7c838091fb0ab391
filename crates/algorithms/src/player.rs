//! What every agent does besides learning: acting, and keeping track of scale.

use tallow_core::{Archive, Auto, Error, Metrics, Obs, Policy, Result, Rng, Spaces, Steps, check};
use tallow_models::candle_core::DType;
use tallow_models::tallow_policy::{FrameStack, Row, States};
use tallow_models::{Backend, Encoder, Head, Network, NetworkPolicy, Tensor};

use crate::reward_scale::RewardScale;
use crate::{Setup, Share};

/// A policy in training, with each lane's latest action.
pub struct Player {
    pub policy: NetworkPolicy,
    pub backend: Backend,
    /// What each lane has shown in training. The policy has stacks of its own, for evaluation.
    pub stack: Option<FrameStack>,
    pub states: States,
    /// Those after the latest actions, which count once their step is recorded.
    acted_states: States,
    pub reward_scale: Option<RewardScale>,
    pub exploration: Rng,
    /// Indices, or values on a scale of ±1 that are not yet clipped.
    pub actions: Vec<f32>,
    /// The same actions, as the environment got them.
    sent: Vec<f32>,
    /// Scalars that wait for the next report.
    pub metrics: Metrics,
}

impl Player {
    pub fn new(
        setup: &Setup,
        network: &Network,
        head: Head,
        normalize: Auto<bool>,
        reward_scale: Option<RewardScale>,
    ) -> Result<Self> {
        let (Setup { spaces, lanes, seed, .. }, shown) = (setup, setup.env_spaces());
        let mut stack = spaces.frame_stack.map(|frames| FrameStack::new(&shown.obs, frames));
        stack.iter_mut().for_each(|stack| stack.fit(*lanes));
        let encoder = match normalize {
            Auto::Auto => Encoder::scale_free(&spaces.obs),
            Auto::Fixed(normalize) => Encoder::new(&spaces.obs, normalize),
        };
        // A graph would freeze how sequences are cut, and whatever a user's module does on the host.
        let backend = setup.backend.for_agent();
        let backend = if setup.modules.names().next().is_some() || network.architecture().memory().is_some() {
            backend.without_graphs()
        } else {
            backend
        };
        Ok(Self {
            policy: NetworkPolicy::with_head(shown, encoder, network, head)?,
            stack,
            states: States::new(network.architecture(), *lanes),
            acted_states: States::default(),
            backend,
            reward_scale,
            exploration: seed.stream("exploration").rng(),
            actions: vec![0.0; lanes * spaces.action.width()],
            sent: Vec::new(),
            metrics: Metrics::default(),
        })
    }

    /// Has `choose` turn each lane's outputs into its action.
    pub fn act(
        &mut self,
        obs: Obs<'_>,
        actions: &mut [f32],
        mut choose: impl FnMut(Row<'_>, &mut Rng, &mut [f32]),
    ) -> Result<()> {
        self.check(obs, actions)?;
        let (obs, rng) = (self.stack.as_mut().map_or(obs, |stack| stack.with(obs)), &mut self.exploration);
        self.policy.encoder.ignore_unknown_scales();
        self.acted_states.clone_from(&self.states);
        self.policy.choose(obs, &mut self.acted_states, &mut self.actions, |row, action| choose(row, rng, action))?;
        let space = &self.policy.spaces().action;
        let rows =
            self.policy.encoder.masks(obs).take_while(|mask| !mask.is_empty()).zip(self.actions.chunks(space.width()));
        if let Some((_, action)) = rows.into_iter().find(|(mask, action)| !space.is_legal(mask, action)) {
            return Err(Error::Input(format!("the learner chose the action {action:?}, which its mask rules out")));
        }
        self.send(actions);
        Ok(())
    }

    /// Acts at random, but repeats a lane's last action with the chance `repetition`.
    pub fn act_at_random(&mut self, obs: Obs<'_>, repetition: f64, actions: &mut [f32]) -> Result<()> {
        self.check(obs, actions)?;
        let obs = self.stack.as_mut().map_or(obs, |stack| stack.with(obs));
        self.policy.check_obs(obs)?;
        let (space, rng) = (&self.policy.spaces().action, &mut self.exploration);
        for (action, mask) in self.actions.chunks_exact_mut(space.width()).zip(self.policy.encoder.masks(obs)) {
            if repetition == 0.0 || !rng.chance(repetition) || !space.is_legal(mask, action) {
                space.draw_legal(rng, mask, action);
            }
        }
        self.send(actions);
        Ok(())
    }

    fn check(&self, obs: Obs<'_>, actions: &[f32]) -> Result<()> {
        let spaces = self.policy.spaces();
        spaces.check_obs("obs", obs, self.actions.len() / spaces.action.width())?;
        check::length("actions", actions.len(), self.actions.len())
    }

    /// Writes the latest actions in the environment's units.
    pub fn send(&mut self, actions: &mut [f32]) {
        actions.copy_from_slice(&self.actions);
        self.policy.spaces().action.scale_from_unit(actions);
        actions[..].clone_into(&mut self.sent);
    }

    /// Has `store` keep the steps that those actions led to, as the algorithm and the encoder see them.
    pub fn record(
        &mut self,
        steps: &Steps<'_>,
        store: impl FnOnce(&Steps<'_>, &mut Encoder) -> Result<()>,
    ) -> Result<()> {
        if steps.action != self.sent {
            return Err(Error::Input("`learn` needs the steps of the actions that `explore` last wrote".into()));
        }
        let mut own = *steps;
        own.action = &self.actions;
        if let Some(stack) = &mut self.stack {
            steps.validate(self.policy.spaces(), steps.action.len() / self.policy.spaces().action.width())?;
            [own.obs, own.next_obs] = stack.followed_by(steps.next_obs);
        }
        store(&own, &mut self.policy.encoder)?;
        if let Some(stack) = &mut self.stack {
            stack.advance();
            stack.begin_episodes(steps.ended_lanes());
        }
        self.states.clone_from(&self.acted_states);
        self.states.begin_episodes(steps.ended_lanes());
        self.reward_scale.iter_mut().for_each(|scale| scale.observe(steps));
        Ok(())
    }

    pub fn truncate_episodes(&mut self) {
        self.reward_scale.iter_mut().for_each(RewardScale::truncate_episodes);
        self.stack.iter_mut().for_each(|stack| stack.begin_episodes(0..self.actions.len()));
        self.states.begin_episodes(0..self.actions.len());
    }

    /// Scales rewards that are each the sum of up to `steps` steps' rewards.
    pub fn scale(&self, rewards: &mut [f32], steps: usize) {
        self.reward_scale.iter().for_each(|scale| scale.apply(rewards, steps));
    }

    /// The network's input for these observations.
    pub fn encode(&self, obs: Obs<'_>) -> tallow_models::Result<Tensor> {
        self.backend.encode(&self.policy.encoder, obs)
    }

    pub fn persist_share(&mut self, share: Share, archive: &mut Archive<'_>) -> Result<()> {
        self.reward_scale.iter_mut().try_for_each(|scale| scale.persist_share(share, archive))?;
        match share {
            Share::Learned => archive.parts([&mut self.policy.encoder, &mut self.exploration]),
            Share::Lanes => {
                archive.slice("latest actions", &mut self.actions)?;
                archive.parts([&mut self.stack, &mut self.states])
            }
            Share::Buffer => Ok(()),
        }
    }

    /// Their masks, if they have any.
    pub fn mask(&self, obs: Obs<'_>) -> tallow_models::Result<Option<Tensor>> {
        self.backend.mask(&self.policy.encoder, obs)
    }
}

/// Actions as losses take them: `u32` if they are all indices.
pub fn for_losses(actions: Tensor, spaces: &Spaces) -> tallow_models::Result<Tensor> {
    Ok(if spaces.action.is_discrete() { actions.to_dtype(DType::U32)? } else { actions })
}

/// [`for_losses`], from rows on the host.
pub fn action_tensor(actions: &[f32], spaces: &Spaces, backend: &Backend) -> tallow_models::Result<Tensor> {
    for_losses(backend.tensor(actions, (actions.len() / spaces.action.width(), spaces.action.width()))?, spaces)
}
