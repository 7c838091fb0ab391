use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use tallow_core::{Episode, Error, Metrics, Policy, Result, Seed, VecEnv, check, mean_and_variance};

use crate::reports::Keys;
use crate::{Reported, RunSettings};

/// The results of an evaluation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The number of episodes.
    pub episodes: usize,
    /// The mean of their returns.
    pub mean_return: f64,
    /// The standard error of that mean; `None` for a single episode.
    pub mean_return_error: Option<f64>,
    /// The population standard deviation of their returns.
    pub std_return: f64,
    /// The mean of their lengths.
    pub mean_length: f64,
    /// How many were cut off, and scored as they stood.
    pub cut_episodes: usize,
    /// What the environment said of them.
    #[serde(flatten)]
    pub reported: Reported,
    /// Each return.
    pub returns: Vec<f64>,
}

/// How a policy is scored.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Evaluation<'a> {
    /// The number of episodes.
    pub episodes: usize,
    /// What decides how each starts.
    pub seed: Seed,
    /// Whether actions are drawn from the policy's distribution, in place of its best ones.
    pub stochastic: bool,
    /// An episode that lasts this long is scored as it stands, so that evaluation always ends.
    pub max_steps: u64,
    /// A flag that ends the evaluation with [`Error::Interrupted`].
    pub interrupt: Option<&'a AtomicBool>,
}

/// Plays `episodes` episodes with the policy's best actions. One that reaches 108,000 steps is scored as it stands.
pub fn evaluate(policy: &mut dyn Policy, env: &mut dyn VecEnv, episodes: usize, seed: Seed) -> Result<Scores> {
    Evaluation::new(episodes, seed).run(policy, env)
}

impl Evaluation<'_> {
    /// The default for `max_steps`.
    pub const MAX_STEPS: u64 = 108_000;

    /// An evaluation that nothing interrupts.
    pub fn new(episodes: usize, seed: Seed) -> Self {
        Self { episodes, seed, stochastic: false, max_steps: Self::MAX_STEPS, interrupt: None }
    }

    /// Plays the episodes in rounds of one for each lane.
    ///
    /// Every policy so meets the same starts. Taking the first episodes to finish would favour short ones.
    pub fn run(&self, policy: &mut dyn Policy, env: &mut dyn VecEnv) -> Result<Scores> {
        check::count("episodes", self.episodes, RunSettings::MAX_EVAL_EPISODES)?;
        check_fit(policy, env)?;
        let (mut played, mut seed, mut cut_episodes) = (Vec::with_capacity(self.episodes), self.seed, 0);
        let (mut keys, mut reports) = (Keys::default(), Vec::new());
        while played.len() < self.episodes {
            let first = played.len();
            played.resize(self.episodes.min(first + env.lanes()), Episode::default());
            cut_episodes +=
                self.play_round(policy, env, seed, &mut played[first..], |report| reports.push(keys.admit(report)))?;
            seed = next_round(seed);
        }
        let returns: Vec<_> = played.iter().map(|episode| episode.total_reward).collect();
        let (mean_return, variance) = mean_and_variance(returns.iter().copied());
        if !(mean_return + variance).is_finite() {
            return Err(Error::NotFinite("a reward in evaluation".into()));
        }
        Ok(Scores {
            episodes: self.episodes,
            mean_return,
            mean_return_error: (self.episodes > 1).then(|| (variance / (self.episodes - 1) as f64).sqrt()),
            std_return: variance.sqrt(),
            mean_length: mean_and_variance(played.iter().map(|episode| episode.length as f64)).0,
            cut_episodes,
            reported: Reported::of(reports.iter(), self.episodes),
            returns,
        })
    }

    /// Plays one episode in each of the first lanes, and returns how many were cut off.
    fn play_round(
        &self,
        policy: &mut dyn Policy,
        env: &mut dyn VecEnv,
        seed: Seed,
        played: &mut [Episode],
        mut keep: impl FnMut(&Metrics),
    ) -> Result<usize> {
        let (mut actions, mut is_open) =
            (vec![0.0; env.lanes() * env.spaces().action.width()], vec![true; played.len()]);
        let (mut open, mut finished) = (played.len(), Vec::new());
        let (mut rng, mut beginning) = (seed.stream("actions").rng(), (0..env.lanes()).collect::<Vec<_>>());
        env.reset(seed)?;
        finished.extend(played.len()..env.lanes());
        for length in 1..=self.max_steps {
            if self.interrupt.is_some_and(|flag| flag.load(Ordering::Relaxed)) {
                return Err(Error::Interrupted);
            }
            finished.drain(..).try_for_each(|lane| env.rest(lane))?;
            policy.begin_episodes(&beginning);
            match self.stochastic {
                true => policy.sample(env.obs(), &mut rng, &mut actions)?,
                false => policy.act(env.obs(), &mut actions)?,
            }
            let steps = env.step(&actions)?;
            beginning.clear();
            beginning.extend(steps.ended_lanes());
            steps
                .reports
                .iter()
                .filter(|(lane, _)| is_open.get(*lane) == Some(&true))
                .for_each(|(_, report)| keep(report));
            for ((episode, &reward), _) in played.iter_mut().zip(steps.reward).zip(&is_open).filter(|(_, open)| **open)
            {
                (episode.total_reward, episode.length) = (episode.total_reward + f64::from(reward), length);
            }
            for episode in steps.episodes()? {
                if let Some(is_open @ true) = is_open.get_mut(episode.lane) {
                    (*is_open, played[episode.lane], open) = (false, *episode, open - 1);
                    finished.push(episode.lane);
                }
            }
            if open == 0 {
                return Ok(0);
            }
        }
        // The environment's own count is of raw rewards, which the learner's may not be.
        for (lane, episode) in played.iter_mut().enumerate().filter(|(lane, _)| is_open[*lane]) {
            *episode = env.open_episode(lane).unwrap_or(*episode);
        }
        Ok(open)
    }
}

/// The seed of the round after the one with `seed`.
pub(crate) fn next_round(seed: Seed) -> Seed {
    seed.stream("next round")
}

/// Refuses an environment that the policy was not made for.
pub fn check_fit(policy: &dyn Policy, env: &dyn VecEnv) -> Result<()> {
    check::nonzero("n_envs", env.lanes())?;
    env.spaces().admit(policy.spaces())
}
