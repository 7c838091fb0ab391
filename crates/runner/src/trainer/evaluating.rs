//! When an evaluation goes to the background, and what happens when it comes back.

use std::sync::atomic::AtomicBool;

use tallow_core::{Error, Result};

use super::inner::{Inner, keep_first};
use crate::Scores;
use crate::background::{Away, Pending};
use crate::evaluator::{Entry, Evaluator};

impl Inner {
    /// It may unless something depends on its scores at once.
    pub fn may_evaluate_in_background(&mut self) -> bool {
        let run = &mut self.run;
        let may_stop = run.settings.stop_eval_return.is_some() || run.settings.stop_patience.is_some();
        let is_awaited = may_stop || run.ending.is_some() || self.observers.iter().any(|own| own.follows_evaluations());
        let has_own_env = matches!(self.evaluator, Some(Evaluator::Own(_)));
        self.has_spare_thread && !is_awaited && has_own_env && run.agent.policy().can_reopen()
    }

    pub fn evaluate_in_background(&mut self) -> Result<()> {
        let (run, Some(Evaluator::Own(env))) = (&mut self.run, &self.evaluator) else { return Ok(()) };
        let (entry, policy) = (Entry::new(run, env), run.policy_file()?.unwrap_or_default());
        (run.history.pending, run.history.standings.due_since) =
            (Some(Pending { entry, rows: Vec::new(), policy }), None);
        self.send_away()
    }

    /// Starts the pending evaluation, unless it is under way.
    fn send_away(&mut self) -> Result<()> {
        let (Some(Evaluator::Own(_)), Some(pending)) = (&self.evaluator, &self.run.history.pending) else {
            return Ok(());
        };
        let (entry, policy) = (pending.entry, self.run.agent.policy().reopen(&pending.policy)?);
        let Some(Evaluator::Own(env)) = self.evaluator.take() else { return Ok(()) };
        self.evaluator = Some(Evaluator::Away(Away::start(env, policy, entry, self.run.settings.seed)?));
        Ok(())
    }

    fn wait(&mut self, interrupt: &AtomicBool) -> Option<Result<Scores>> {
        let Evaluator::Away(away) = self.evaluator.take_if(|own| matches!(own, Evaluator::Away(_)))? else {
            return None;
        };
        let (env, scores) = away.wait(interrupt);
        self.evaluator = Some(Evaluator::Own(env));
        Some(scores)
    }

    /// Gives up an evaluation that is under way, which stays pending.
    pub fn call_evaluation_back(&mut self) {
        self.wait(&AtomicBool::new(true));
    }

    /// Counts the pending evaluation if it is over, or once it is if the caller `waits`, and writes the rows since.
    #[inline]
    pub fn collect_evaluation(&mut self, waits: bool) -> Result<()> {
        let is_away = |own: &Evaluator| matches!(own, Evaluator::Away(away) if !waits && !away.is_back());
        if self.run.history.pending.is_none() || self.evaluator.as_ref().is_some_and(is_away) {
            return Ok(());
        }
        if matches!(self.evaluator, Some(Evaluator::Own(_))) {
            return self.send_away().and_then(|()| self.collect_evaluation(waits));
        }
        self.run.clock.stop();
        let (interrupt, own_row) = (self.interrupt.clone(), std::mem::take(&mut self.run.row));
        let (scores, pending) = (self.wait(&interrupt), self.run.history.pending.take());
        let mut outcome = match (scores, &pending, &mut self.evaluator) {
            (Some(scores), Some(Pending { entry, policy, .. }), Some(Evaluator::Own(env))) => {
                scores.and_then(|scores| entry.judge(&mut self.run, env, &scores, policy, &interrupt)).map(drop)
            }
            _ => Ok(()),
        };
        if let Err(Error::Interrupted) = outcome {
            self.run.history.pending = pending;
        } else {
            for row in pending.into_iter().flat_map(|pending| pending.rows) {
                self.run.row.append(&mut row.open());
                keep_first(&mut outcome, self.write_row());
                self.run.row.clear();
            }
        }
        self.run.row = own_row;
        outcome
    }
}
