use tallow_core::{Result, Seed, VecEnv};

use crate::{Observer, Run, RunFolder, evaluate};

/// Scores the policy on its own environments, and keeps the best one.
pub struct Evaluator(pub Box<dyn VecEnv>);

fn save_best(run: &Run) -> Result<()> {
    run.best_policy().map_or(Ok(()), |policy| run.write(RunFolder::BEST, policy))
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
        // The next step starts the clock again.
        run.clock.stop();
        let env_steps = run.progress.env_steps;
        let seed = Seed(run.settings.seed).stream("evaluation").index(env_steps);
        let scores = evaluate(run.agent.policy(), &mut self.0, run.settings.eval_episodes, seed)?;
        run.row.record("eval/mean_reward", scores.mean_return);
        run.row.record("eval/mean_ep_length", scores.mean_length);
        run.history.last_return = Some(scores.mean_return);
        // Of equal scores the later wins, as it has had more training.
        if run.history.best.is_none_or(|(best, _)| scores.mean_return >= best) {
            run.best_policy = run.policy_file()?;
            run.history.best = Some((scores.mean_return, env_steps));
            save_best(run)?;
        }
        Ok(())
    }
}
