//! An off-policy agent's state, as a whole and in parts.

use tallow_core::{Archive, Persist, Progress, Result};
use tallow_models::Interrupt;

use super::{Learner, OffPolicy};
use crate::player::Player;
use crate::{Parameters, Share, Tunable, tunable};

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
        self.hindsight.iter_mut().try_for_each(|hindsight| hindsight.persist(archive))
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

    fn persist_share(&mut self, share: Share, archive: &mut Archive<'_>) -> Result<()> {
        self.player.persist_share(share, archive)?;
        match share {
            Share::Learned => {
                archive.value("updates", &mut self.updates)?;
                archive.parts([&mut self.learner, &mut self.sampling])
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
