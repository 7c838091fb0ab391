//! What REINFORCE, A2C, PPO and PQN share: collecting experience, the policy's distribution, and diagnostics.

mod collector;
mod distribution;
mod experience;
mod model;
mod sequences;
mod settings;
mod state;

use tallow_core::{Agent, Metrics, Obs, Policy, Progress, Schedule, Steps, check};
use tallow_models::Result;

pub(crate) use self::collector::Collector;
pub(crate) use self::experience::{Estimates, Experience, Rows, pick, standardize};
pub(crate) use self::model::{Model, Terms};
pub(crate) use self::sealed::Learner;
use self::sequences::Carried;
pub use self::settings::{ActorCriticSettings, GaussianHead, OnPolicySettings, OptimizerKind};
use crate::player::Player;
use crate::reward_scale::{Measure, RewardScale};
use crate::start::Held;
use crate::{Context, NetworkSettings, Setup};

/// The logged KL is measured on at most this many rows, spread evenly.
const KL_ROWS: usize = 256;

mod sealed {
    use tallow_core::{Persist, Progress, Rng};
    use tallow_models::tallow_policy::Row;

    use super::{Context, Experience, Model, Result};

    /// The part of an on-policy algorithm that is its own.
    pub trait Learner: Persist + Send {
        fn update(&mut self, model: &mut Model, experience: &Experience<'_>, context: &mut Context<'_>) -> Result<()>;

        /// Chooses one lane's action: by default, with a draw.
        fn explore(&self, row: Row<'_>, _progress: Progress, rng: &mut Rng, action: &mut [f32]) {
            row.head.draw(row.output, rng, action);
        }

        /// The chance of a random choice at this point.
        fn exploration_rate(&self, _progress: Progress) -> f64 {
            0.0
        }

        /// As [`Tunable::adjust`](crate::Tunable::adjust).
        fn adjust(&mut self, _key: &str, _value: f64) -> bool {
            false
        }
    }
}

/// An [`Agent`] that learns from its own latest steps.
///
/// The normaliser changes only between updates, so a rollout is trained on by the policy that played it.
pub struct OnPolicy<L> {
    learner: L,
    pub(crate) model: Model,
    learning_rate: Schedule,
    critic_warm_up: u64,
    pub(crate) player: Player,
    collector: Collector,
    carried: Option<Carried>,
}

tallow_core::brief_debug!(OnPolicy<L>, |this| policy: this.player.policy);

impl<L: Learner> OnPolicy<L> {
    /// An agent that climbs a policy gradient.
    pub(crate) fn new(
        setup: Setup,
        settings: &OnPolicySettings,
        critic: Option<&ActorCriticSettings>,
        learner: L,
        make_collector: impl FnOnce(&mut Setup) -> Result<Collector>,
    ) -> Result<Self> {
        settings.validate()?;
        critic.map_or(Ok(()), ActorCriticSettings::validate)?;
        let agent = Self::from_parts(setup, &settings.network, settings.learning_rate, settings.gamma, |setup| {
            Ok((make_collector(setup)?, Model::new(settings, critic, setup)?, learner))
        })?;
        Ok(Self { critic_warm_up: critic.map_or(0, |critic| critic.critic_warm_up), ..agent })
    }

    pub(crate) fn from_parts(
        mut setup: Setup,
        network: &NetworkSettings,
        learning_rate: Schedule,
        gamma: f64,
        make_parts: impl FnOnce(&mut Setup) -> Result<(Collector, Model, L)>,
    ) -> Result<Self> {
        check::positive("learning_rate", learning_rate.initial())?;
        check::fraction("gamma", gamma)?;
        setup.plan_input(network)?;
        let (collector, model, learner) = make_parts(&mut setup)?;
        setup.check_modules()?;
        let reward_scale = Measure::of(network.normalize, Measure::Return)
            .map(|measure| RewardScale::new(measure, setup.lanes, gamma));
        let player = Player::new(&setup, &model.network, model.head.clone(), network.normalize, reward_scale)?;
        Ok(Self {
            carried: Carried::new(&model.network, setup.lanes),
            learner,
            model,
            learning_rate,
            critic_warm_up: 0,
            player,
            collector,
        })
    }

    fn train(&mut self, mut progress: Progress) -> Result<()> {
        // The untrained policy hardly looks at its input, so the first statistics can come before its update.
        let is_blind = self.player.policy.encoder.stats().is_none_or(|stats| stats.count() == 0);
        let (obs, is_first) = (self.collector.data().0, self.model.updates() == 0 && is_blind);
        if is_first {
            self.player.policy.encoder.observe(obs);
        }
        let recurrent = self.carried.as_mut().map(|carried| (&self.model.network, carried));
        let experience = Experience::new(&self.collector, &self.player, recurrent)?;

        let Player { policy, backend, exploration, metrics, .. } = &mut self.player;
        // Where updates wait for episodes to end, the first one after each report is logged.
        let logged = self.collector.cadence().map_or(metrics.is_empty(), |steps| progress.reports_within(steps));
        // Schedules are read where the rollout began.
        progress.previous_steps = progress.previous_steps.min(progress.env_steps.saturating_sub(self.collector.span()));
        let (learning_rate, normal) = (self.learning_rate.at(progress), &mut || exploration.normal());
        let mut context = Context::new(progress, learning_rate, backend, logged.then_some(metrics), normal);
        let sample = (logged && self.model.head.is_stochastic()).then(|| spread(&experience)).transpose()?;
        let snapshot = |model: &Model, rows: &Rows| {
            model
                .network
                .forward_detached(&rows.obs, rows.memory.as_ref())
                .and_then(|[output]| model.distribution(&output, rows))
        };
        let before = sample.as_ref().map(|rows| snapshot(&self.model, rows)).transpose()?;

        let holds = self.model.updates() < self.critic_warm_up;
        let held = holds.then(|| Held::new(self.model.trainables(), &self.model.network)).transpose()?;
        let outcome = self.learner.update(&mut self.model, &experience, &mut context);
        held.map_or(Ok(()), Held::put_back)?;
        outcome.and(self.model.share_deviations(policy))?;

        if let Some((rows, before)) = sample.zip(before) {
            context.log("train/kl", &before.divergence(&snapshot(&self.model, &rows)?)?)?;
        }
        context.log_with("train/learning_rate", || Ok(learning_rate))?;
        if !is_first {
            policy.encoder.observe(obs);
        }
        Ok(())
    }
}

fn spread(experience: &Experience<'_>) -> Result<Rows> {
    let (rows, count) = (experience.reward.len(), experience.reward.len().min(KL_ROWS));
    let chosen: Vec<_> = (0..count).map(|index| (index * rows / count) as u32).collect();
    experience.minibatches(&chosen, count)?.next().expect("a rollout has rows").map(|(_, rows)| rows)
}

impl<L: Learner + 'static> Agent for OnPolicy<L> {
    fn policy(&mut self) -> &mut dyn Policy {
        &mut self.player.policy
    }

    fn explore(&mut self, obs: Obs<'_>, progress: Progress, actions: &mut [f32]) -> tallow_core::Result<()> {
        self.player.act(obs, actions, |row, rng, action| self.learner.explore(row, progress, rng, action))
    }

    fn record(&mut self, steps: &Steps<'_>) -> tallow_core::Result<()> {
        self.player.record(steps, |steps, _| self.collector.push(steps))
    }

    fn update(&mut self, progress: Progress) -> tallow_core::Result<()> {
        while self.collector.gather()? {
            let outcome = self.train(progress);
            self.collector.release();
            outcome?;
        }
        Ok(())
    }

    /// Trains on an unfinished rollout, if that is all that the run has, or at least half of a whole one.
    fn finish(&mut self, progress: Progress) -> tallow_core::Result<()> {
        if self.collector.gather_rest(self.model.updates() == 0)? {
            self.train(progress)?;
            self.collector.release();
        }
        Ok(())
    }

    fn truncate_episodes(&mut self) -> tallow_core::Result<()> {
        if self.collector.span() == 0 {
            self.carried.iter_mut().for_each(Carried::begin_episodes);
        }
        self.collector.truncate_episodes();
        self.player.truncate_episodes();
        Ok(())
    }

    fn updates(&self) -> u64 {
        self.model.updates()
    }

    fn report(&mut self, row: &mut Metrics) {
        row.append(&mut self.player.metrics);
    }
}
