//! Chooses the best policy on one set of starts, and scores it on another.

use std::sync::atomic::AtomicBool;

use serde::{Deserialize, Serialize};
use tallow_core::{Result, Seed, VecEnv};

use crate::diagnosis::diagnose;
use crate::{Evaluation, Finding, Reported, Run, RunFolder, Scores};

/// Episodes with a time limit up to this are always played whole, and as many as were asked for.
const SHORT_LIMIT: u64 = 10_000;
/// The fewest steps that an evaluation may take, however short the run.
const MIN_BUDGET: u64 = 500;
/// A final score has up to this many episodes, if they take no more than a tenth of the run's steps.
const FINAL_EPISODES: usize = 100;

/// Where a run is evaluated.
pub enum Evaluator {
    Own(Box<dyn VecEnv>),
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
            matches!(self, Self::Own(_)) || run.ending.is_some() || run.episode_ended || env_steps - since >= interval
        })
    }
}

/// An evaluation of at least `episodes` episodes, or as many as `budget` steps allow if they have no short time limit.
fn within<'a>(
    run: &Run,
    env: &dyn VecEnv,
    episodes: usize,
    budget: u64,
    stream: &str,
    interrupt: &'a AtomicBool,
) -> Evaluation<'a> {
    let mut evaluation = Evaluation::new(episodes, Seed(run.settings.seed).stream(stream));
    evaluation.interrupt = Some(interrupt);
    if env.episode_limit().is_none_or(|limit| limit > SHORT_LIMIT) {
        let mut lengths: Vec<_> = run.recent_episodes().map(|episode| episode.length).collect();
        lengths.sort_unstable();
        let usual = lengths.get(lengths.len() / 2).map_or(1, |&length| length.max(1));
        evaluation.episodes = episodes.min(usize::try_from(budget / usual).unwrap_or(usize::MAX)).max(1);
        evaluation.max_steps = (budget / episodes as u64).max(usual.saturating_mul(3)).min(Evaluation::MAX_STEPS);
    }
    evaluation
}

/// Evaluates the policy, keeps it if it is the best so far, and at the end of the run takes the final scores.
pub fn evaluate(run: &mut Run, env: &mut dyn VecEnv, interrupt: &AtomicBool) -> Result<()> {
    // The next step starts the clock again.
    run.clock.stop();
    let (steps, episodes, env_steps) = (run.settings.steps, run.settings.eval_episodes, run.progress.env_steps);
    // The periodic evaluations and the two final ones share as many steps as training has.
    let budget = (steps / steps.div_ceil(run.settings.eval_freq.max(1)).saturating_add(2)).max(MIN_BUDGET);
    let contest = within(run, env, episodes, budget, "evaluation", interrupt);
    let scores = contest.run(run.agent.policy(), env)?;
    run.row.record("eval/mean_reward", scores.mean_return);
    run.row.record("eval/mean_ep_length", scores.mean_length);
    let info = run.history.keys.admit(&scores.reported.info.clone().into_iter().collect());
    let info = info.iter().map(|(key, mean)| (key.into(), mean)).collect();
    let success_rate = scores.reported.success_rate.or(run.history.keys.knows_success().then_some(0.0));
    Reported { success_rate, info }.record("eval/success_rate", "eval/info/", &mut run.row);
    if scores.cut_episodes > 0 {
        run.row.record("eval/cut_episodes", scores.cut_episodes as f64);
    }

    let affordable = ((env_steps / 10) as f64 / scores.mean_length) as usize;
    let (final_episodes, final_budget) = (affordable.min(FINAL_EPISODES).max(episodes), budget.max(env_steps / 10));
    let mut exam = within(run, env, episodes, final_budget, "final scores", interrupt);
    if scores.cut_episodes == 0 && exam.episodes == episodes {
        exam.episodes = final_episodes;
    }

    // An incumbent that met other starts, or was cut off sooner, plays again.
    let is_comparable = |trial: &Trial| trial.cut_at.is_none_or(|length| length >= contest.max_steps);
    if !run.history.standings.incumbent.as_ref().is_some_and(is_comparable) {
        let again = run.reopen_best()?.map(|mut best| contest.run(&mut *best, env)).transpose()?;
        run.history.standings.incumbent = again.map(|scores| Trial::new(&scores, &contest));
    }
    let trial = Trial::new(&scores, &contest);
    let lead = run.history.standings.incumbent.as_ref().map_or(f64::INFINITY, |incumbent| trial.lead_over(incumbent));
    run.stop_on_evaluation(scores.mean_return, lead > 0.0);
    // Of equal scores the later is kept, as it has had more training.
    if lead >= 0.0 {
        let file = run.policy_file()?.unwrap_or_default();
        // A policy that cannot be opened again must have its final score now.
        let is_fleeting = !run.agent.policy().can_reopen() && run.ending.is_none();
        let score = is_fleeting.then(|| exam.run(run.agent.policy(), env)).transpose()?;
        (run.best_policy, run.history.best) = (file, Some((scores.mean_return, env_steps)));
        (run.history.standings.incumbent, run.history.standings.best) = (Some(trial), score.as_ref().map(Score::from));
        save_best(run)?;
    }
    (run.history.last_return, run.history.standings.last) = (Some(scores.mean_return), None);

    if run.ending.is_some() {
        take_final_scores(run, env, &exam)?;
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
