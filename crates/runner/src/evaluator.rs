//! Chooses the best policy on one set of starts, and scores it on another.

use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use tallow_core::{Result, Seed, VecEnv};

use crate::background::Away;
use crate::diagnosis::diagnose;
use crate::{Evaluation, Finding, Reported, Run, RunFolder, RunSettings, Scores};

/// Episodes with a time limit up to this are always played whole, and as many as were asked for.
const SHORT_LIMIT: u64 = 10_000;
/// The fewest steps that an evaluation may take, however short the run.
const MIN_BUDGET: u64 = 500;
/// A final score has up to this many episodes, if they take no more than a tenth of the run's steps.
const FINAL_EPISODES: usize = 100;
/// The stream of the starts that every policy meets.
const CONTEST: &str = "evaluation";

/// Where a run is evaluated.
pub enum Evaluator {
    Own(Box<dyn VecEnv>),
    /// That environment, while a policy plays on it in the background.
    Away(Away),
    /// On the training environment, between its episodes.
    Borrowing,
}

/// What evaluation has found so far.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Standings {
    /// The step since which an evaluation has been due.
    pub due_since: Option<u64>,
    /// How the best policy did on the common starts.
    incumbent: Option<Trial>,
    /// The scores of the last and of the best policy, on episodes that played no part in choosing.
    pub last: Option<Score>,
    pub best: Option<Score>,
    /// What stands out about the higher of those.
    pub findings: Vec<Finding>,
}

#[derive(Serialize, Deserialize)]
struct Trial {
    returns: Vec<f64>,
    /// The length at which episodes were cut off, if any were.
    cut_at: Option<u64>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Score {
    pub mean: f64,
    pub error: Option<f64>,
    pub episodes: usize,
    pub cut_episodes: usize,
    pub success_rate: Option<f64>,
}

impl Trial {
    fn new(scores: &Scores, evaluation: &Evaluation<'_>) -> Self {
        Self { returns: scores.returns.clone(), cut_at: (scores.cut_episodes > 0).then_some(evaluation.max_steps) }
    }

    /// How much more it scored, on the starts that both played.
    fn lead_over(&self, earlier: &Self) -> f64 {
        let total = |trial: &Self| trial.returns[..self.returns.len().min(earlier.returns.len())].iter().sum::<f64>();
        total(self) - total(earlier)
    }
}

impl From<&Scores> for Score {
    fn from(&Scores { mean_return, mean_return_error, episodes, cut_episodes, ref reported, .. }: &Scores) -> Self {
        Self {
            mean: mean_return,
            error: mean_return_error,
            episodes,
            cut_episodes,
            success_rate: reported.success_rate,
        }
    }
}

impl Standings {
    /// Has the best policy play again before it is next compared, because the evaluation environment has changed.
    pub fn forget_trial(&mut self) {
        self.incumbent = None;
    }
}

pub fn save_best(run: &Run) -> Result<()> {
    run.best_policy().map_or(Ok(()), |policy| run.write(RunFolder::BEST, policy))
}

impl Evaluator {
    /// Whether to evaluate after this step. A borrowed environment waits up to one more interval for its episode's end.
    pub fn is_due(&self, run: &mut Run) -> bool {
        let (interval, env_steps) = (run.settings.eval_freq, run.progress.env_steps);
        if run.is_due(interval) {
            run.history.standings.due_since.get_or_insert(env_steps);
        }
        run.history.standings.due_since.is_some_and(|since| {
            !matches!(self, Self::Borrowing)
                || run.ending.is_some()
                || run.episode_ended
                || env_steps - since >= interval
        })
    }
}

/// An evaluation of at least `episodes` episodes, or as many as `budget` steps allow if they have no short time limit.
fn within(run: &Run, env: &dyn VecEnv, episodes: usize, budget: u64, stream: &str) -> Evaluation<'static> {
    let mut evaluation = Evaluation::new(episodes, Seed(run.settings.seed).stream(stream));
    if env.episode_limit().is_none_or(|limit| limit > SHORT_LIMIT) {
        let mut lengths: Vec<_> = run.recent_episodes().map(|episode| episode.length).collect();
        lengths.sort_unstable();
        let usual = lengths.get(lengths.len() / 2).map_or(1, |&length| length.max(1));
        evaluation.episodes = episodes.min(usize::try_from(budget / usual).unwrap_or(usize::MAX)).max(1);
        evaluation.max_steps = (budget / episodes as u64).max(usual.saturating_mul(3)).min(Evaluation::MAX_STEPS);
    }
    evaluation
}

/// The steps that one evaluation may take. The periodic ones and the two final ones share as many as training has.
fn budget(run: &Run) -> u64 {
    let RunSettings { steps, eval_freq, .. } = run.settings;
    (steps / steps.div_ceil(eval_freq.max(1)).saturating_add(2)).max(MIN_BUDGET)
}

/// A policy's entry into the contest for the best one.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Entry {
    env_steps: u64,
    episodes: usize,
    max_steps: u64,
    knows_success: bool,
}

impl Entry {
    /// For the policy as it is now.
    pub fn new(run: &Run, env: &dyn VecEnv) -> Self {
        let Evaluation { episodes, max_steps, .. } = within(run, env, run.settings.eval_episodes, budget(run), CONTEST);
        Self { env_steps: run.progress.env_steps, episodes, max_steps, knows_success: run.history.keys.knows_success() }
    }

    /// The episodes that it plays, in a run with this `seed`.
    pub fn contest(self, seed: u64, interrupt: &AtomicBool) -> Evaluation<'_> {
        let usual = Evaluation::new(self.episodes, Seed(seed).stream(CONTEST));
        Evaluation { max_steps: self.max_steps, interrupt: Some(interrupt), ..usual }
    }

    /// Logs its `scores`, and keeps the policy's `file` if that is the best so far, which it returns.
    pub fn judge(
        self,
        run: &mut Run,
        env: &mut dyn VecEnv,
        scores: &Scores,
        file: &[u8],
        interrupt: &AtomicBool,
    ) -> Result<bool> {
        let contest = self.contest(run.settings.seed, interrupt);
        run.row.record("eval/mean_reward", scores.mean_return);
        run.row.record("eval/mean_ep_length", scores.mean_length);
        let info = run.history.keys.admit(&scores.reported.info.clone().into_iter().collect());
        let info = info.iter().map(|(key, mean)| (key.into(), mean)).collect();
        let success_rate = scores.reported.success_rate.or(self.knows_success.then_some(0.0));
        Reported { success_rate, info }.record("eval/success_rate", "eval/info/", &mut run.row);
        if scores.cut_episodes > 0 {
            run.row.record("eval/cut_episodes", scores.cut_episodes as f64);
        }

        // An incumbent that met other starts, or was cut off sooner, plays again.
        let is_comparable = |trial: &Trial| trial.cut_at.is_none_or(|length| length >= contest.max_steps);
        if !run.history.standings.incumbent.as_ref().is_some_and(is_comparable) {
            let again = run.reopen_best()?.map(|mut best| contest.run(&mut *best, env)).transpose()?;
            run.history.standings.incumbent = again.map(|scores| Trial::new(&scores, &contest));
        }
        let trial = Trial::new(scores, &contest);
        let lead =
            run.history.standings.incumbent.as_ref().map_or(f64::INFINITY, |incumbent| trial.lead_over(incumbent));
        run.stop_on_evaluation(self.env_steps, scores.mean_return, lead > 0.0);
        (run.history.last_return, run.history.standings.last) = (Some(scores.mean_return), None);
        // Of equal scores the later is kept, as it has had more training.
        if lead >= 0.0 {
            (run.best_policy, run.history.best) = (file.into(), Some((scores.mean_return, self.env_steps)));
            (run.history.standings.incumbent, run.history.standings.best) = (Some(trial), None);
            save_best(run)?;
        }
        Ok(lead >= 0.0)
    }
}

/// Evaluates the policy, keeps it if it is the best so far, and at the end of the run takes the final scores.
pub fn evaluate(run: &mut Run, env: &mut dyn VecEnv, interrupt: &AtomicBool) -> Result<()> {
    // The next step starts the clock again.
    run.clock.stop();
    let (entry, file) = (Entry::new(run, env), run.policy_file()?.unwrap_or_default());
    let (contest, mut copy) = (entry.contest(run.settings.seed, interrupt), run.reopen(&file)?);
    // A copy plays where there can be one, since it may round otherwise, and one plays in the background.
    let scores = contest.run(if let Some(copy) = &mut copy { &mut **copy } else { run.agent.policy() }, env)?;
    let is_best = entry.judge(run, env, &scores, &file, interrupt)?;

    let (episodes, tenth) = (run.settings.eval_episodes, run.progress.env_steps / 10);
    let mut exam = within(run, env, episodes, budget(run).max(tenth), "final scores");
    exam.interrupt = Some(interrupt);
    if scores.cut_episodes == 0 && exam.episodes == episodes {
        exam.episodes = ((tenth as f64 / scores.mean_length) as usize).min(FINAL_EPISODES).max(episodes);
    }
    if run.ending.is_some() {
        take_final_scores(run, env, &exam)?;
    } else if is_best && copy.is_none() {
        // A policy that cannot be opened again must have its final score now.
        run.history.standings.best = Some(Score::from(&exam.run(run.agent.policy(), env)?));
    }
    run.history.standings.due_since = None;
    Ok(())
}

fn take_final_scores(run: &mut Run, env: &mut dyn VecEnv, exam: &Evaluation<'_>) -> Result<()> {
    let last = exam.run(run.agent.policy(), env)?;
    let best = match run.history.best {
        Some((_, step)) if step == run.progress.env_steps => Some(last.clone()),
        _ => run.reopen_best()?.map(|mut best| exam.run(&mut *best, env)).transpose()?,
    };
    let higher = best.as_ref().filter(|best| best.mean_return > last.mean_return).unwrap_or(&last);
    let findings = diagnose(run, env, exam, higher)?;
    let standings = &mut run.history.standings;
    standings.best = best.as_ref().map(Score::from).or(standings.best);
    standings.last = Some(Score::from(&last));
    standings.findings = findings;
    Ok(())
}
