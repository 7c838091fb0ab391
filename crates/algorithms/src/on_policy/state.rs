//! An on-policy agent's state, as a whole and in parts.

use tallow_core::{Archive, Persist, Progress, Result};
use tallow_models::Interrupt;

use super::{Learner, OnPolicy};
use crate::cloning::{SPREAD, clone_actions};
use crate::player::Player;
use crate::{Cloned, Demonstrations, Parameters, Share, Start, Tunable, tunable};

impl<L: Learner> Persist for OnPolicy<L> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let Player { policy, stack, states, reward_scale, exploration, metrics, .. } = &mut self.player;
        archive.value("unreported scalars", metrics)?;
        let Self { learner, model, collector, carried, .. } = self;
        archive.parts([learner, model, &mut policy.encoder, reward_scale, exploration, collector])?;
        stack.iter_mut().try_for_each(|stack| stack.persist(archive))?;
        carried.iter_mut().try_for_each(|carried| archive.parts([carried, states]))?;
        Ok(model.share_deviations(policy)?)
    }
}

impl<L: Learner + 'static> Tunable for OnPolicy<L> {
    fn ends_rollout(&self) -> bool {
        self.collector.is_full()
    }

    fn adjust(&mut self, key: &str, value: f64) -> bool {
        match key {
            "learning_rate" => self.learning_rate = value.into(),
            "ent_coef" | "vf_coef" if self.model.head.is_stochastic() => {
                *(if key == "ent_coef" { &mut self.model.ent_coef } else { &mut self.model.vf_coef }) = value;
                // The loss has changed, so whatever the backend remembers of it no longer holds.
                self.player.backend = self.player.backend.for_agent();
            }
            _ => return self.learner.adjust(key, value),
        }
        true
    }

    fn exploration_rate(&self, progress: Progress) -> f64 {
        self.learner.exploration_rate(progress)
    }

    fn parameters(&self) -> Result<Parameters> {
        tunable::parameters(&self.model.trainables(), &self.player.policy.encoder)
    }

    fn set_parameters(&mut self, given: &Parameters) -> Result<()> {
        tunable::set_parameters(&self.model.trainables(), &mut self.player.policy.encoder, given)?;
        Ok(self.model.share_deviations(&mut self.player.policy)?)
    }

    fn to_start(&self) -> Result<Start> {
        Ok(Start::of(&self.player, self.parameters()?))
    }

    fn start_from(&mut self, start: &Start) -> Result<()> {
        start.give_to(&mut self.player, &self.model.trainables())?;
        Ok(self.model.share_deviations(&mut self.player.policy)?)
    }

    fn pretrain(&mut self, demonstrations: &Demonstrations) -> Result<Cloned> {
        let cloned = clone_actions(&mut self.player, &self.model.network, demonstrations, || Ok(()))?;
        let mut policy = self.player.policy.clone();
        policy.deviations_mut().for_each(|deviation| *deviation = deviation.min(SPREAD as f32));
        self.start_from(&policy.into()).map(|()| cloned)
    }

    fn persist_share(&mut self, share: Share, archive: &mut Archive<'_>) -> Result<()> {
        self.player.persist_share(share, archive)?;
        match share {
            Share::Learned => archive.parts([&mut self.learner, &mut self.model])?,
            Share::Lanes => {
                self.collector.persist(archive)?;
                self.carried.iter_mut().try_for_each(|carried| carried.persist(archive))?;
            }
            Share::Buffer => {}
        }
        Ok(self.model.share_deviations(&mut self.player.policy)?)
    }

    fn interrupt_by(&mut self, interrupt: Interrupt) {
        self.player.backend = self.player.backend.clone().interrupted_by(interrupt);
    }
}
