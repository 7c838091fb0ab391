//! What all off-policy algorithms share: warm-up, the buffer, the update ratio and priorities.

mod batch;
mod explorer;
mod noise;
mod settings;
mod state;
mod tether;

use tallow_core::{Agent, Error, Judge, Metrics, Obs, Persist, Policy, Progress, Rng, Space, Status, Steps, check};
use tallow_models::tallow_policy::Row;
use tallow_models::{Head, Network, NetworkPolicy, Result, Tensor, values};
use tallow_replay::{Hindsight, Replay, Sampling};

pub use self::batch::Batch;
pub use self::explorer::Explorer;
pub use self::noise::ActionNoise;
use self::noise::ColouredNoise;
pub use self::settings::{OffPolicySettings, Unit};
use self::tether::Tether;
use crate::player::Player;
use crate::reward_scale::{Measure, RewardScale};
use crate::start::Held;
use crate::{Context, NetworkSettings, Setup, Trainables};

/// The part of an off-policy algorithm that is its own.
pub trait Learner: Persist + Send {
    /// The network whose first branch chooses actions.
    fn actor(&self) -> &Network;

    /// How that branch's outputs give an action: by default the highest one, or the tanh of the first ones.
    fn head(&self, action: &Space) -> Head {
        Head::greedy(action, true)
    }

    /// Chooses one lane's action from that branch's `output`, in which illegal choices are −∞: by default, with a draw.
    fn explore(&self, output: &[f32], explorer: Explorer<'_>, action: &mut [f32]) {
        explorer.draw(output, action);
    }

    /// Learns from one batch, and returns its TD errors.
    fn update(&mut self, batch: &Batch, context: &mut Context<'_>) -> Result<Tensor>;

    /// The correlation of [`Explorer::noise`] from one step to the next.
    fn noise_correlation(&self) -> f64 {
        0.0
    }

    /// The largest return that it can represent, if there is one. Rewards are then always scaled, to fit within it.
    fn value_bound(&self) -> Option<f64> {
        None
    }

    /// Which kind of work the next update does, if each kind follows the rules of [`Context::repeat`].
    #[doc(hidden)]
    fn phase(&self) -> Option<u64> {
        None
    }

    /// The chance of a random choice at this point.
    fn exploration_rate(&self, _progress: Progress) -> f64 {
        0.0
    }

    /// Everything that it trains.
    #[doc(hidden)]
    fn trainables(&self) -> Trainables {
        vec![("policy", "", self.actor().into())]
    }

    /// Puts the actor's weights back within any bounds that they have, after a step of cloning.
    fn constrain_actor(&self) -> Result<()> {
        Ok(())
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
    pub(crate) player: Player,
    space: Space,
    replay: Replay,
    hindsight: Option<Hindsight>,
    sampled: tallow_replay::Batch,
    noise: ColouredNoise,
    /// Each lane's `action_noise`; empty without that setting.
    added_noise: Vec<f32>,
    sampling: Rng,
    steps_since_round: u64,
    episodes_since_round: u64,
    /// Whether rounds come before their step is recorded, so that they can run while the environments take it.
    overlaps: bool,
    /// Whether the round of the step under way has been done already.
    is_ahead: bool,
    updates: u64,
    tether: Tether,
}

tallow_core::brief_debug!(OffPolicy<L>, |this| settings: this.settings, policy: this.player.policy);

impl<L: Learner> OffPolicy<L> {
    /// Checks the shared settings, then has `make_learner` build its networks from the setup.
    pub fn new(
        mut setup: Setup,
        settings: &OffPolicySettings,
        network: &NetworkSettings,
        make_learner: impl FnOnce(&mut Setup) -> Result<L>,
    ) -> Result<Self> {
        setup.plan_input(network)?;
        let replay = settings.replay_settings(setup.lanes)?;
        let share = (setup.buffered_steps as f64 / replay.capacity as f64).min(1.0);
        setup.memory.reserve("`buffer_size`", share * replay.estimated_bytes_with(&setup.spaces, setup.new_frames))?;
        setup.memory.reserve_batch("`batch_size`", settings.batch_size)?;
        let learner = make_learner(&mut setup)?;
        setup.check_modules()?;
        let correlation = learner.noise_correlation();
        check::require("noise_correlation", correlation, (0.0..1.0).contains(&correlation), "at least 0 and below 1")?;

        let Setup { spaces, lanes, seed, .. } = &setup;
        let noise_width = if spaces.action.is_discrete() { 0 } else { spaces.action.width() };
        settings.action_noise.iter().try_for_each(|noise| noise.validate(noise_width))?;
        let scale = |measure| RewardScale::new(measure, *lanes, settings.gamma);
        let reward_scale = match learner.value_bound() {
            Some(bound) => {
                Some(scale(Measure::of(network.normalize, Measure::Return).unwrap_or(Measure::Clipped)).within(bound))
            }
            None => Measure::of(network.normalize, Measure::Reward).map(scale),
        };
        let player =
            Player::new(&setup, learner.actor(), learner.head(&spaces.action), network.normalize, reward_scale)?;
        Ok(Self {
            added_noise: vec![0.0; if settings.action_noise.is_some() { lanes * noise_width } else { 0 }],
            episodes_since_round: 0,
            player,
            learner,
            settings: settings.clone(),
            space: spaces.action.clone(),
            hindsight: settings.hindsight(spaces, replay)?,
            replay: Replay::new(spaces, replay)?,
            sampled: tallow_replay::Batch::default(),
            noise: ColouredNoise::new(*lanes, noise_width, correlation),
            sampling: seed.stream("sampling").rng(),
            steps_since_round: 0,
            overlaps: true,
            is_ahead: false,
            updates: 0,
            tether: Tether::default(),
        })
    }

    /// The algorithm's own part.
    pub fn learner(&self) -> &L {
        &self.learner
    }

    /// The policy, with its network and normaliser.
    pub fn network_policy(&self) -> &NetworkPolicy {
        &self.player.policy
    }

    /// Environment steps from one round of updates to the next.
    fn round_steps(&self) -> u64 {
        self.settings.train_freq.saturating_mul(self.replay.settings().lanes as u64)
    }

    /// Whether a round follows the step that has just been recorded.
    fn is_round_due(&self) -> bool {
        match self.settings.train_freq_unit {
            Unit::Step => self.steps_since_round.saturating_add(1) >= self.settings.train_freq,
            Unit::Episode => self.episodes_since_round >= self.settings.train_freq,
        }
    }

    /// Counts a vector step, and returns the number of updates that follow it.
    fn begin_round(&mut self, progress: Progress) -> Result<u64> {
        self.learner
            .after_step(progress, (progress.env_steps >= progress.report_at).then_some(&mut self.player.metrics))?;
        let OffPolicySettings { gradient_steps, learning_starts, importance_exponent, .. } = self.settings;
        if !self.is_round_due() {
            self.steps_since_round = self.steps_since_round.saturating_add(1);
            return Ok(0);
        }
        let vector_steps = std::mem::take(&mut self.steps_since_round).saturating_add(1);
        self.episodes_since_round = 0;
        if progress.env_steps <= learning_starts || self.replay.is_empty() {
            return Ok(0);
        }
        self.replay.set_importance_exponent(1.0 - (1.0 - importance_exponent) * (1.0 - progress.fraction()))?;
        Ok(u64::try_from(gradient_steps).unwrap_or(vector_steps.saturating_mul(self.replay.settings().lanes as u64)))
    }

    fn sample(&mut self) -> tallow_core::Result<()> {
        let (size, pixels) = (self.settings.batch_size, self.player.policy.encoder.space().widths().pixels);
        if pixels == 0 {
            return self.replay.sample(size, &mut self.sampling, &mut self.sampled);
        }
        let parts = self.replay.sample_in_parts(size, &mut self.sampling, &mut self.sampled)?.map(Some);
        self.player.backend.pool().share_copies(parts, 2 * size * pixels, |part| part.take().map_or((), |copy| copy()));
        Ok(())
    }

    /// Learns from one batch. Of a round's updates only the last can be logged.
    fn train(&mut self, progress: Progress, is_last: bool) -> Result<()> {
        self.sample()?;
        self.player.scale(&mut self.sampled.reward, self.settings.n_steps);
        let batch = Batch::upload(&mut self.sampled, &self.player)?;

        let logged =
            is_last && (self.settings.train_freq_unit == Unit::Episode || progress.reports_within(self.round_steps()));
        let (learning_rate, normal) = (self.settings.learning_rate.at(progress), &mut || self.sampling.normal());
        let Player { backend, metrics, policy, .. } = &mut self.player;
        let mut context = Context::new(progress, learning_rate, backend, logged.then_some(metrics), normal);
        context.log_with("train/learning_rate", || Ok(learning_rate))?;
        let holds = self.updates < self.settings.critic_warm_up;
        let held = holds.then(|| Held::new(self.learner.trainables(), self.learner.actor())).transpose()?;
        let td_error =
            context.repeat(self.learner.phase(), &batch, |batch, context| self.learner.update(batch, context))?;
        held.map_or(Ok(()), Held::put_back)?;
        if let Some(length) = self.settings.tether {
            let reach = self.updates.saturating_sub(self.settings.critic_warm_up) as f64 / length as f64;
            self.tether.pull(self.learner.actor(), policy.head(), &batch, reach)?;
        }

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
        &mut self.player.policy
    }

    fn explore(&mut self, obs: Obs<'_>, progress: Progress, actions: &mut [f32]) -> tallow_core::Result<()> {
        if self.settings.acts_at_random(progress) {
            let repetition = if progress.env_steps == 0 { 0.0 } else { self.settings.warm_up_repetition };
            return self.player.act_at_random(obs, repetition, actions);
        }
        let mut lane = 0;
        self.player.act(obs, actions, |Row { head, output, mask, .. }, rng, action| {
            let noise = self.noise.next(lane, rng);
            self.learner.explore(output, Explorer { progress, rng, noise, mask, head, space: &self.space }, action);
            if let Some(law) = &self.settings.action_noise {
                law.add(&mut self.added_noise[lane * action.len()..], rng, action);
            }
            lane += 1;
        })
    }

    fn can_update_ahead(&self) -> bool {
        self.overlaps && self.settings.train_freq_unit == Unit::Step && !self.is_ahead && self.is_round_due()
    }

    fn update_ahead(&mut self, progress: Progress) -> tallow_core::Result<()> {
        if self.can_update_ahead() {
            let outcome = self.update(progress);
            self.is_ahead = true;
            outcome?;
        }
        Ok(())
    }

    fn learn(&mut self, steps: &Steps<'_>, progress: Progress) -> tallow_core::Result<()> {
        self.update_ahead(progress)?;
        self.record(steps)?;
        self.update(progress)
    }

    fn record(&mut self, steps: &Steps<'_>) -> tallow_core::Result<()> {
        self.player.record(steps, |steps, encoder| {
            self.replay.push(steps)?;
            encoder.observe(steps.obs);
            self.hindsight.iter_mut().try_for_each(|hindsight| hindsight.push(steps))
        })?;
        self.noise.end_episodes(steps.status.iter().copied());
        let width = self.added_noise.len() / steps.status.len();
        steps.ended_lanes().for_each(|lane| self.added_noise[lane * width..][..width].fill(0.0));
        self.episodes_since_round += steps.ended_lanes().count().saturating_sub(steps.void.len()) as u64;
        Ok(())
    }

    fn update(&mut self, progress: Progress) -> tallow_core::Result<()> {
        if std::mem::take(&mut self.is_ahead) {
            return Ok(());
        }
        Ok((0..self.begin_round(progress)?).rev().try_for_each(|left| self.train(progress, left == 0))?)
    }

    fn review(&mut self, judge: Judge<'_>) -> tallow_core::Result<()> {
        while let Some(hindsight) = self.hindsight.as_mut().filter(|hindsight| hindsight.is_due()) {
            let mut copies = tallow_replay::Batch::default();
            if !hindsight.relabel(judge, &mut self.sampling, &mut copies)? && self.settings.her == true.into() {
                return Err(Error::Setting(
                    "`her` needs an environment with `compute_reward`, or in Rust `judge`".into(),
                ));
            }
            self.replay.insert(&copies)?;
            // The real goal may be always the same.
            self.player.policy.encoder.observe(copies.obs.view());
        }
        Ok(())
    }

    /// A run that ends before its first update makes one pass over what it has.
    fn finish(&mut self, progress: Progress) -> tallow_core::Result<()> {
        if self.updates > 0 {
            return Ok(());
        }
        if self.replay.is_empty() {
            self.replay.truncate_episodes();
        }
        let batches = self.replay.len().div_ceil(self.settings.batch_size);
        Ok((0..batches).rev().try_for_each(|left| self.train(progress, left == 0))?)
    }

    fn truncate_episodes(&mut self) -> tallow_core::Result<()> {
        self.replay.truncate_episodes();
        self.hindsight.iter_mut().for_each(Hindsight::truncate_episodes);
        self.player.truncate_episodes();
        self.noise.end_episodes(std::iter::repeat(Status::Truncated));
        self.added_noise.fill(0.0);
        Ok(())
    }

    fn updates(&self) -> u64 {
        self.updates
    }

    fn report(&mut self, row: &mut Metrics) {
        row.append(&mut self.player.metrics);
    }
}
