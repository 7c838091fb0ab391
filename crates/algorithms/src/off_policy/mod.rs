//! What all off-policy algorithms share: warm-up, the buffer, the update ratio and priorities.

mod explorer;
mod settings;

use tallow_core::{Agent, Archive, Metrics, Obs, Persist, Policy, Progress, Rng, Status, Steps, check};
use tallow_models::{Captures, Encoder, HostInputs, Network, NetworkPolicy, Result, Tensor, values};
use tallow_replay::{Replay, Sampling};

use self::explorer::ColouredNoise;
pub use self::explorer::Explorer;
pub use self::settings::OffPolicySettings;
use crate::actions::Actions;
use crate::context::for_losses;
use crate::reward_scale::RewardScale;
use crate::{Context, NetworkSettings, Setup};

/// Transitions as tensors. Every value that is one number for each row is a column, `[rows, 1]`.
#[derive(Debug)]
#[non_exhaustive]
pub struct Batch {
    /// The networks' input.
    pub obs: Tensor,
    /// `u32` indices, or values within ±1.
    pub action: Tensor,
    /// The discounted sum of the transition's k rewards.
    pub reward: Tensor,
    /// γ^k, or 0 after termination.
    pub discount: Tensor,
    /// The networks' input k steps later.
    pub next_obs: Tensor,
    /// The importance weight; 1 under uniform sampling.
    pub weight: Tensor,
}

impl Batch {
    /// `reward + discount · next_value`, through which no gradient flows.
    pub fn target(&self, next_value: &Tensor) -> Result<Tensor> {
        Ok((&self.reward + (&self.discount * next_value.detach())?)?)
    }
}

/// The part of an off-policy algorithm that is its own.
pub trait Learner: Persist + Send {
    /// The network whose first branch chooses actions: by one output for each discrete action, of which the highest
    /// is best, or as the tanh of its first outputs.
    fn actor(&self) -> &Network;

    /// Chooses one lane's action, an index or values within ±1, from that branch's `output`.
    fn explore(&self, output: &[f32], explorer: Explorer<'_>, action: &mut [f32]);

    /// Learns from one batch, and returns its TD errors.
    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor>;

    /// The correlation of [`Explorer::noise`] from one step to the next.
    fn noise_correlation(&self) -> f64 {
        0.0
    }

    /// The number of updates after which their work repeats, if they follow the rules of [`Captures::run`].
    #[doc(hidden)]
    fn capture_period(&self) -> Option<u64> {
        None
    }

    /// Runs after every vector step, before any updates. `log` is given when a report is due.
    fn after_step(&mut self, _progress: Progress, _log: Option<&mut Metrics>) -> Result<()> {
        Ok(())
    }
}

/// An [`Agent`] made of a [`Learner`] and a replay buffer.
pub struct OffPolicy<L> {
    learner: L,
    settings: OffPolicySettings,
    policy: NetworkPolicy,
    replay: Replay,
    sampled: tallow_replay::Batch,
    reward_scale: Option<RewardScale>,
    noise: ColouredNoise,
    exploration: Rng,
    sampling: Rng,
    actions: Actions,
    steps_since_round: u64,
    /// The updates that this step still owes, once its round has begun.
    owed: Option<u64>,
    updates: u64,
    metrics: Metrics,
    captures: Captures,
}

tallow_core::brief_debug!(OffPolicy<L>, |this| settings: this.settings, policy: this.policy);

impl<L: Learner> OffPolicy<L> {
    /// Checks the shared settings, then has `make_learner` build its networks from the setup.
    pub fn new(
        mut setup: Setup,
        settings: &OffPolicySettings,
        network: &NetworkSettings,
        make_learner: impl FnOnce(&mut Setup) -> Result<L>,
    ) -> Result<Self> {
        setup.spaces.validate()?;
        setup.plan_normalizer(network.normalize)?;
        let replay = settings.replay_settings(setup.lanes)?;
        setup.reserve("`buffer_size`", replay.estimated_bytes(&setup.spaces))?;
        setup.reserve_batch("`batch_size`", settings.batch_size)?;
        let learner = make_learner(&mut setup)?;
        setup.check_modules()?;
        let correlation = learner.noise_correlation();
        check::require("noise_correlation", correlation, (0.0..1.0).contains(&correlation), "at least 0 and below 1")?;

        let Setup { spaces, lanes, seed, .. } = setup;
        let noise_width = if spaces.action.choices().is_some() { 0 } else { spaces.action.width() };
        Ok(Self {
            policy: NetworkPolicy::new(&spaces, Encoder::new(&spaces.obs, network.normalize), learner.actor(), true)?,
            learner,
            settings: settings.clone(),
            replay: Replay::new(&spaces, replay)?,
            sampled: tallow_replay::Batch::default(),
            reward_scale: network.normalize.then(|| RewardScale::new(lanes, settings.gamma)),
            noise: ColouredNoise::new(lanes, noise_width, correlation),
            exploration: seed.stream("exploration").rng(),
            sampling: seed.stream("sampling").rng(),
            actions: Actions::new(&spaces.action, lanes),
            steps_since_round: 0,
            owed: None,
            updates: 0,
            metrics: Metrics::default(),
            captures: Captures::default(),
        })
    }

    /// The algorithm's own part.
    pub fn learner(&self) -> &L {
        &self.learner
    }

    /// The policy, with its network and normaliser.
    pub fn network_policy(&self) -> &NetworkPolicy {
        &self.policy
    }

    /// Environment steps from one round of updates to the next.
    fn round_steps(&self) -> u64 {
        self.settings.train_freq.saturating_mul(self.replay.settings().lanes as u64)
    }

    /// Counts a vector step, and returns the number of updates that follow it.
    fn begin_round(&mut self, progress: Progress) -> Result<u64> {
        self.learner.after_step(progress, (progress.env_steps >= progress.report_at).then_some(&mut self.metrics))?;
        let OffPolicySettings { train_freq, gradient_steps, learning_starts, importance_exponent, .. } = self.settings;
        self.steps_since_round = self.steps_since_round.saturating_add(1) % train_freq;
        if self.steps_since_round != 0 || progress.env_steps <= learning_starts || self.replay.is_empty() {
            return Ok(0);
        }
        self.replay.set_importance_exponent(1.0 - (1.0 - importance_exponent) * (1.0 - progress.fraction()))?;
        Ok(u64::try_from(gradient_steps).unwrap_or(self.round_steps()))
    }

    /// The sampled transitions, on the device.
    fn upload(&mut self) -> Result<Batch> {
        if let Some(scale) = &self.reward_scale {
            scale.apply(&mut self.sampled.reward, self.settings.n_steps);
        }
        let (tallow_replay::Batch { obs, action, reward, discount, next_obs, weight, .. }, rows) =
            (&self.sampled, self.sampled.len());
        let (backend, encoder, pair) =
            (self.learner.actor().backend(), &self.policy.encoder, [obs.view(), next_obs.view()]);
        let [obs, next_obs, action, reward, discount, weight] = if pair[0].floats().is_some() {
            let [mut features, mut next_features] = [Vec::new(), Vec::new()];
            let encoded = [encoder.encode(pair[0], &mut features)?, encoder.encode(pair[1], &mut next_features)?];
            let [obs, next_obs] = encoded.map(|obs| obs.floats().unwrap_or_default());
            backend.matrices(rows, [obs, next_obs, action, reward, discount, weight])?
        } else {
            let [action, reward, discount, weight] =
                backend.matrices(rows, [action, reward, discount, weight].map(Vec::as_slice))?;
            let [obs, next_obs] = match encoder.stats() {
                // Standardised images are large, and this way they are not copied again.
                Some(_) => [encoder.tensor(pair[0], backend)?, encoder.tensor(pair[1], backend)?],
                None => backend.matrices(rows, pair.map(Obs::as_bytes))?,
            };
            [obs, next_obs, action, reward, discount, weight]
        };
        Ok(Batch { obs, action: for_losses(action, self.policy.spaces())?, reward, discount, next_obs, weight })
    }

    /// Learns from the sampled transitions. Of a round's updates only the last can be logged.
    fn update(&mut self, progress: Progress, is_last: bool) -> Result<()> {
        let logged = is_last && progress.reports_within(self.round_steps());
        let (batch, backend) = (self.upload()?, self.policy.network().backend());
        let host = &mut HostInputs {
            learning_rate: self.settings.learning_rate.at(progress),
            normal: &mut || self.sampling.normal(),
        };
        if logged {
            self.metrics.record("train/learning_rate", host.learning_rate);
        }
        // A logged update reads values back, so it cannot be a replay.
        let period = self.learner.capture_period().filter(|_| backend.captures() && !logged);
        let mut update = |batch: &Batch, HostInputs { learning_rate, normal }: &mut HostInputs<'_>| {
            let metrics = logged.then_some(&mut self.metrics);
            self.learner
                .update(batch, &mut Context { progress, learning_rate: *learning_rate, backend, metrics, normal })
        };
        let td_error = match period {
            None => update(&batch, host)?,
            Some(period) => {
                let inputs =
                    [&batch.obs, &batch.action, &batch.reward, &batch.discount, &batch.next_obs, &batch.weight];
                self.captures.run(
                    self.updates % period,
                    inputs,
                    host,
                    |[obs, action, reward, discount, next_obs, weight], host| {
                        update(&Batch { obs, action, reward, discount, next_obs, weight }, host)
                    },
                )?
            }
        };
        self.updates = self.updates.saturating_add(1);
        if self.settings.replay != Sampling::Uniform {
            let priorities: Vec<_> = values(&td_error)?.into_iter().map(f32::abs).collect();
            self.replay.update_priorities(&self.sampled.ids, &priorities)?;
        }
        Ok(())
    }
}

impl<L: Learner + 'static> Agent for OffPolicy<L> {
    fn policy(&mut self) -> &mut dyn Policy {
        &mut self.policy
    }

    fn explore(&mut self, obs: Obs<'_>, progress: Progress, actions: &mut [f32]) -> tallow_core::Result<()> {
        let (spaces, rng) = (self.policy.spaces(), &mut self.exploration);
        spaces.check_obs("obs", obs, self.replay.settings().lanes)?;
        check::length("actions", actions.len(), self.actions.own.len())?;
        if progress.env_steps < self.settings.learning_starts {
            let (choices, repetition) = (spaces.action.choices(), self.settings.warm_up_repetition);
            for action in self.actions.own.chunks_exact_mut(spaces.action.width()) {
                if repetition == 0.0 || progress.env_steps == 0 || !rng.chance(repetition) {
                    action.fill_with(|| match choices {
                        Some(choices) => rng.below(choices) as f32,
                        None => rng.uniform(-1.0, 1.0) as f32,
                    });
                }
            }
        } else {
            let lanes = self.actions.own.chunks_exact_mut(spaces.action.width());
            for (lane, (action, output)) in lanes.zip(self.policy.outputs(obs)?).enumerate() {
                let noise = self.noise.next(lane, rng);
                self.learner.explore(output, Explorer { progress, rng, noise }, action);
            }
        }
        self.actions.send(&self.policy.spaces().action, actions);
        Ok(())
    }

    fn learn_ahead(&mut self, progress: Progress) -> tallow_core::Result<()> {
        // Only a replay leaves the host free. A normaliser would change with the step.
        if !self.policy.network().backend().captures() || self.reward_scale.is_some() || self.replay.is_empty() {
            return Ok(());
        }
        let mut owed = self.begin_round(progress)?;
        while owed > 0 && self.replay.sample_ahead(self.settings.batch_size, &mut self.sampling, &mut self.sampled)? {
            owed -= 1;
            self.update(progress, owed == 0)?;
        }
        self.owed = Some(owed);
        Ok(())
    }

    fn learn(&mut self, steps: &Steps<'_>, progress: Progress) -> tallow_core::Result<()> {
        self.replay.push(&self.actions.restate(steps)?)?;
        self.policy.encoder.observe(steps.obs);
        self.reward_scale.iter_mut().for_each(|scale| scale.observe(steps));
        self.noise.end_episodes(steps.status.iter().copied());
        for left in (0..self.owed.take().map_or_else(|| self.begin_round(progress), Ok)?).rev() {
            self.replay.sample(self.settings.batch_size, &mut self.sampling, &mut self.sampled)?;
            self.update(progress, left == 0)?;
        }
        Ok(())
    }

    fn truncate_episodes(&mut self) -> tallow_core::Result<()> {
        self.replay.truncate_episodes();
        self.reward_scale.iter_mut().for_each(RewardScale::truncate_episodes);
        self.noise.end_episodes(std::iter::repeat(Status::Truncated));
        Ok(())
    }

    fn updates(&self) -> u64 {
        self.updates
    }

    fn report(&mut self, row: &mut Metrics) {
        row.append(&mut self.metrics);
    }
}

impl<L: Learner> Persist for OffPolicy<L> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> tallow_core::Result<()> {
        archive.value("steps since the last round", &mut self.steps_since_round)?;
        archive.slice("latest actions", &mut self.actions.own)?;
        archive.value("updates", &mut self.updates)?;
        archive.value("unreported scalars", &mut self.metrics)?;
        let Self { learner, policy, reward_scale, noise, exploration, sampling, replay, .. } = self;
        archive.parts([learner, &mut policy.encoder, reward_scale, noise, exploration, sampling, replay])
    }
}
