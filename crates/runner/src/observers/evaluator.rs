use std::time::Instant;

use tallow_core::{Result, Seed, VecEnv};

use crate::{Observer, Run, RunFolder, evaluate};

/// Scores the policy on its own environments, and keeps the best one.
pub struct Evaluator(pub Box<dyn VecEnv>);

fn save_best(run: &Run) -> Result<()> {
    run.folder.as_ref().zip(run.best_policy()).map_or(Ok(()), |(folder, policy)| folder.write(RunFolder::BEST, policy))
}

impl Observer for Evaluator {
    /// A killed run may have left a best policy from after its checkpoint.
    fn start(&mut self, run: &mut Run) -> Result<()> {
        save_best(run)
    }

    fn after_step(&mut self, run: &mut Run) -> Result<()> {
        if !run.is_due(run.settings.eval_freq) {
            return Ok(());
        }
        let (started, env_steps) = (Instant::now(), run.progress.env_steps);
        let seed = Seed(run.settings.seed).stream("evaluation").index(env_steps);
        let scores = evaluate(run.agent.policy(), &mut self.0, run.settings.eval_episodes, seed)?;
        run.row.record("eval/mean_reward", scores.mean_return);
        run.row.record("eval/mean_ep_length", scores.mean_length);
        run.history.last_return = Some(scores.mean_return);
        // Of equal scores the later wins, as it has had more training.
        if run.history.best.is_none_or(|(best, _)| scores.mean_return >= best) {
            run.best_policy = run.agent.policy().to_bytes(&run.env)?;
            run.history.best = Some((scores.mean_return, env_steps));
            save_best(run)?;
        }
        run.discount_time(started.elapsed());
        Ok(())
    }
}
