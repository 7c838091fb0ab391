//! An off-policy agent's state, as a whole and in parts.

use tallow_core::{Archive, Persist, Policy, Progress, Result};
use tallow_models::Interrupt;
use tallow_replay::NStepQueue;

use super::{Learner, OffPolicy, Tether};
use crate::cloning::clone_actions;
use crate::player::Player;
use crate::{Cloned, Demonstrations, Parameters, Share, Start, Tunable, tunable};

impl<L: Learner> Persist for OffPolicy<L> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let Player { policy, stack, reward_scale, exploration, actions, metrics, .. } = &mut self.player;
        archive.value("steps since the last round", &mut self.steps_since_round)?;
        archive.slice("latest actions", actions)?;
        archive.value("updates", &mut self.updates)?;
        archive.value("unreported scalars", metrics)?;
        archive.description("episodes since the last round", &mut self.episodes_since_round)?;
        // A checkpoint that does not say goes on without overlapping, as it began.
        self.overlaps &= !archive.is_restoring();
        archive.description("rounds overlap steps", &mut self.overlaps)?;
        archive.description("added noise", &mut self.added_noise)?;
        let width = self.settings.action_noise.as_ref().map_or(0, |_| actions.len());
        self.added_noise.resize(width, 0.0);
        let Self { learner, noise, sampling, replay, .. } = self;
        archive.parts([learner, &mut policy.encoder, reward_scale, noise, exploration, sampling, replay])?;
        stack.iter_mut().try_for_each(|stack| stack.persist(archive))?;
        self.hindsight.iter_mut().try_for_each(|hindsight| hindsight.persist(archive))?;
        self.tether.persist(self.learner.actor(), archive)
    }
}

impl<L: Learner> OffPolicy<L> {
    /// Stores the demonstrations if they are whole transitions, and returns how many.
    fn fill_buffer(&mut self, demonstrations: &Demonstrations) -> Result<usize> {
        let (Player { policy, reward_scale, .. }, mut stored) = (&mut self.player, 0);
        let (frames, mut batch) = (policy.frame_stack(), tallow_replay::Batch::default());
        let stacked = policy.spaces().stacked(frames)?;
        let mut queue = NStepQueue::new(&stacked, 1, self.settings.n_steps, self.settings.gamma)?;
        demonstrations.for_each_step(frames, |step| {
            queue.push(step)?;
            stored += queue.len();
            queue.take(queue.len(), &mut batch)?;
            self.replay.insert(&batch)
        })?;
        if let Some(scale) = reward_scale {
            scale.with_one_lane(|scale| {
                demonstrations.for_each_step(1, |step| {
                    scale.observe(step);
                    Ok(())
                })
            })?;
        }
        Ok(stored.min(self.replay.len()))
    }
}

impl<L: Learner + 'static> Tunable for OffPolicy<L> {
    fn ends_rollout(&self) -> bool {
        self.is_ahead || self.is_round_due()
    }

    fn adjust(&mut self, key: &str, value: f64) -> bool {
        (key == "learning_rate").then(|| self.settings.learning_rate = value.into()).is_some()
    }

    fn exploration_rate(&self, progress: Progress) -> f64 {
        self.learner.exploration_rate(progress)
    }

    fn buffer_size(&self) -> (usize, f64) {
        (self.replay.len(), self.replay.bytes())
    }

    fn parameters(&self) -> Result<Parameters> {
        tunable::parameters(&self.learner.trainables(), &self.player.policy.encoder)
    }

    fn set_parameters(&mut self, given: &Parameters) -> Result<()> {
        tunable::set_parameters(&self.learner.trainables(), &mut self.player.policy.encoder, given)
    }

    fn to_start(&self) -> Result<Start> {
        Ok(Start::of(&self.player, self.parameters()?))
    }

    fn start_from(&mut self, start: &Start) -> Result<()> {
        start.give_to(&mut self.player, &self.learner.trainables())?;
        self.tether = Tether::default();
        Ok(())
    }

    fn pretrain(&mut self, demonstrations: &Demonstrations) -> Result<Cloned> {
        let learner = &self.learner;
        let cloned = clone_actions(&mut self.player, learner.actor(), demonstrations, || learner.constrain_actor())?;
        // Targets that follow the policy start from it.
        self.start_from(&self.player.policy.clone().into())?;
        Ok(Cloned { buffered: self.fill_buffer(demonstrations)?, ..cloned })
    }

    fn persist_share(&mut self, share: Share, archive: &mut Archive<'_>) -> Result<()> {
        self.player.persist_share(share, archive)?;
        match share {
            Share::Learned => {
                archive.value("updates", &mut self.updates)?;
                archive.parts([&mut self.learner, &mut self.sampling])?;
                self.tether.persist(self.learner.actor(), archive)
            }
            Share::Lanes => {
                archive.value("steps since the last round", &mut self.steps_since_round)?;
                archive.value("episodes since the last round", &mut self.episodes_since_round)?;
                archive.value("the round is done", &mut self.is_ahead)?;
                archive.slice("added noise", &mut self.added_noise)?;
                self.hindsight.iter_mut().try_for_each(|hindsight| hindsight.persist(archive))?;
                self.noise.persist(archive)
            }
            Share::Buffer => self.replay.persist(archive),
        }
    }

    fn interrupt_by(&mut self, interrupt: Interrupt) {
        self.player.backend = self.player.backend.clone().interrupted_by(interrupt);
    }
}
