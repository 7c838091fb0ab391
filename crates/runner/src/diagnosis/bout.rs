//! Has rivals play the first starts of an exam, each within an allowance of steps.

use tallow_core::{Policy, Result, VecEnv};

use super::Rival;
use super::blind::{Blind, constants};
use super::verdict::Returns;
use crate::evaluation::next_round;
use crate::{Evaluation, Scores};

const MIN_EPISODES: usize = 3;
/// Room is left for a rival's episodes to last this many times as long as the policy's.
const HEADROOM: f64 = 10.0;

pub struct Bout<'a> {
    exam: Evaluation<'a>,
    ours: &'a Scores,
    allowance: u64,
    /// The steps that are set aside for an episode, if there are enough.
    room: u64,
}

impl<'a> Bout<'a> {
    /// `None` if the allowance is too small to learn anything.
    pub fn within(allowance: u64, env: &dyn VecEnv, exam: &Evaluation<'a>, ours: &'a Scores) -> Option<Self> {
        let limit = env.episode_limit().map_or(exam.max_steps, |limit| limit.min(exam.max_steps));
        let room = ((HEADROOM * ours.mean_length) as u64).min(limit).max(1);
        let is_enough = ours.episodes >= MIN_EPISODES && allowance as f64 >= MIN_EPISODES as f64 * ours.mean_length;
        is_enough.then_some(Self { exam: *exam, ours, allowance, room })
    }

    pub fn play_all(&self, policy: &mut dyn Policy, env: &mut dyn VecEnv) -> Result<Returns> {
        let mut random = Blind::random(env.spaces(), self.exam.seed);
        let mut rivals = vec![(Rival::Random, self.play(&mut random, env, false)?)];
        // Where there is nothing to see, a constant action is all that a policy can be.
        if random.has_seen_a_change() {
            let action = self.best_constant(policy, env)?;
            let mut constant = Blind::constant(env.spaces(), self.exam.seed, action.clone());
            rivals.push((Rival::Constant(action), self.play(&mut constant, env, false)?));
        }
        rivals.push((Rival::Sampling, self.play(policy, env, true)?));
        rivals.retain(|(_, returns)| returns.len() >= MIN_EPISODES);
        Ok(Returns { ours: self.ours.returns.clone(), rivals })
    }

    /// Up to `most` episodes that together cannot take more than `steps`.
    fn fitting(&self, steps: u64, most: usize) -> Evaluation<'a> {
        let episodes = ((steps / self.room) as usize).max(MIN_EPISODES).min(most);
        Evaluation { episodes, max_steps: (steps / episodes as u64).min(self.exam.max_steps), ..self.exam }
    }

    /// The returns of as many rounds as fit. One that is cut off counts only if the policy's episodes were, as soon.
    fn play(&self, policy: &mut dyn Policy, env: &mut dyn VecEnv, stochastic: bool) -> Result<Vec<f64>> {
        let (mut returns, mut steps, mut seed) = (Vec::new(), self.allowance, self.exam.seed);
        while returns.len() < self.ours.episodes {
            let most = env.lanes().min(self.ours.episodes - returns.len());
            let round = Evaluation { stochastic, seed, ..self.fitting(steps, most) };
            if (round.max_steps as f64) < self.ours.mean_length {
                break;
            }
            let scores = round.run(policy, env)?;
            if scores.cut_episodes > 0 && (self.ours.cut_episodes == 0 || round.max_steps < self.exam.max_steps) {
                break;
            }
            returns.extend(scores.returns);
            // The next round's starts would not pair with the policy's.
            if round.episodes < env.lanes() {
                break;
            }
            steps = steps.saturating_sub((scores.mean_length * round.episodes as f64).round() as u64);
            seed = next_round(seed);
        }
        Ok(returns)
    }

    /// The constant that does best from other starts, so that choosing it does not raise its score.
    fn best_constant(&self, policy: &mut dyn Policy, env: &mut dyn VecEnv) -> Result<Vec<f32>> {
        let (heats, seed) = (self.fitting(self.allowance, self.ours.episodes), self.exam.seed.stream("constants"));
        env.reset(seed)?;
        policy.begin_episodes(&Vec::from_iter(0..env.lanes()));
        // A policy that has collapsed plays its first action throughout.
        let mut own = policy.predict(env.obs())?;
        own.truncate(env.spaces().action.width());
        let mut others = constants(&env.spaces().action, heats.episodes - 1);
        others.retain(|action| *action != own);

        let heat = Evaluation { episodes: heats.episodes / (others.len() + 1), seed, ..heats };
        let mut score = |action: &[f32]| {
            heat.run(&mut Blind::constant(env.spaces(), seed, action.into()), env).map(|scores| scores.mean_return)
        };
        let (mut highest, mut best) = (score(&own)?, own);
        for action in others {
            let mean_return = score(&action)?;
            if mean_return > highest {
                (highest, best) = (mean_return, action);
            }
        }
        Ok(best)
    }
}
