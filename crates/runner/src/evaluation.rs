use serde::Serialize;
use tallow_core::{Error, Policy, Result, Seed, VecEnv, check, mean_and_variance};

use crate::RunSettings;

/// An evaluation episode that lasts this long is scored as it stands, so that evaluation always ends.
pub const MAX_EVALUATION_STEPS: u64 = 108_000;

/// The results of an evaluation.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Scores {
    /// The number of episodes.
    pub episodes: usize,
    /// The mean of their returns.
    pub mean_return: f64,
    /// The population standard deviation of their returns.
    pub std_return: f64,
    /// The mean of their lengths.
    pub mean_length: f64,
    /// Each return.
    pub returns: Vec<f64>,
}

/// Plays `episodes` episodes with the policy's best actions.
///
/// Each lane plays a fixed share. Taking the first episodes to finish would favour short ones.
/// An episode that reaches 108,000 steps is scored as it stands.
pub fn evaluate(policy: &mut dyn Policy, env: &mut dyn VecEnv, episodes: usize, seed: Seed) -> Result<Scores> {
    check::count("episodes", episodes, RunSettings::MAX_EVAL_EPISODES)?;
    check_fit(policy, env)?;
    let mut played = Vec::with_capacity(episodes);
    let mut round_seed = seed;
    while played.len() < episodes {
        play_round(policy, env, episodes - played.len(), round_seed, &mut played)?;
        round_seed = round_seed.stream("next round");
    }
    let returns: Vec<_> = played.iter().map(|(total, _)| *total).collect();
    let (mean_return, variance) = mean_and_variance(returns.iter().copied());
    if !mean_return.is_finite() {
        return Err(Error::NotFinite("a reward in evaluation".into()));
    }
    let (mean_length, _) = mean_and_variance(played.iter().map(|(_, length)| *length as f64));
    Ok(Scores { episodes, mean_return, std_return: variance.sqrt(), mean_length, returns })
}

/// Plays up to `episodes` episodes. A lane whose episode is cut off plays no more, as only a reset can end that.
fn play_round(
    policy: &mut dyn Policy,
    env: &mut dyn VecEnv,
    episodes: usize,
    seed: Seed,
    played: &mut Vec<(f64, u64)>,
) -> Result<()> {
    let lanes = env.lanes();
    let mut owed: Vec<_> = (0..lanes).map(|lane| (episodes + lanes - 1 - lane) / lanes).collect();
    let (mut actions, mut open) = (vec![0.0; lanes * env.spaces().action.width()], vec![(0.0, 0); lanes]);
    env.reset(seed)?;
    while owed.iter().any(|&count| count > 0) {
        policy.act(env.obs(), &mut actions)?;
        let steps = env.step(&actions)?;
        for ((total, length), &reward) in open.iter_mut().zip(steps.reward) {
            (*total, *length) = (*total + f64::from(reward), *length + 1);
        }
        for episode in steps.episodes()? {
            if let Some(owed @ 1..) = owed.get_mut(episode.lane) {
                (*owed, open[episode.lane]) = (*owed - 1, (0.0, 0));
                played.push((episode.total_reward, episode.length));
            }
        }
        for (owed, open) in
            owed.iter_mut().zip(&open).filter(|(owed, (_, length))| **owed > 0 && *length >= MAX_EVALUATION_STEPS)
        {
            *owed = 0;
            played.push(*open);
        }
    }
    Ok(())
}

/// Refuses an environment that the policy was not made for.
pub fn check_fit(policy: &dyn Policy, env: &dyn VecEnv) -> Result<()> {
    let (ours, theirs) = (policy.spaces(), env.spaces());
    check::nonzero("n_envs", env.lanes())?;
    // Observations may have other bounds, which change nothing; action bounds scale every action.
    if ours.obs.to_string() != theirs.obs.to_string() || ours.action.to_string() != theirs.action.to_string() {
        return Err(Error::Setting(format!("the policy is for {ours}, but the environment has {theirs}")));
    }
    if ours.action != theirs.action {
        return Err(Error::Setting(format!(
            "the policy acts within {:?}, but the environment within {:?}",
            ours.action, theirs.action
        )));
    }
    Ok(())
}
