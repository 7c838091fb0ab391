//! One step, once the environment has played its part.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use tallow_core::{Agent, Error, Obs, Result, Steps, check};

use super::World;
use crate::checkpoint::Timer;
use crate::evaluator::{self, Evaluator};
use crate::logs::Logs;
use crate::run::{SavedRow, Unsettled};
use crate::{Ending, Observer, Run, RunSettings};

pub struct Inner {
    pub run: Run,
    pub actions: Vec<f32>,
    pub observers: Vec<Box<dyn Observer>>,
    /// The observers' part of a checkpoint. It waits for the first step, since observers may be added until then.
    pub observer_state: Option<Vec<u8>>,
    pub evaluator: Option<Evaluator>,
    pub logs: Logs,
    pub checkpoints: Timer,
    pub interrupt: Arc<AtomicBool>,
    pub phase: Phase,
    /// Whether evaluations may have a thread of their own.
    pub has_spare_thread: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Phase {
    /// The folder has not been looked at.
    New,
    /// Observers and logs must be started before the next step.
    Idle,
    Running,
    /// The run has ended, but its files are not all written.
    Closing,
    Over,
    /// The state may be half updated, so it must never be saved.
    Failed,
}

impl Inner {
    pub fn new(mut agent: Box<dyn Agent>, lanes: usize, settings: RunSettings) -> Result<Self> {
        settings.validate()?;
        Ok(Self {
            actions: vec![0.0; lanes * agent.policy().spaces().action.width()],
            observers: Vec::new(),
            observer_state: None,
            evaluator: None,
            logs: Logs::default(),
            checkpoints: Timer::new(settings.checkpoint_freq),
            interrupt: Arc::default(),
            phase: Phase::New,
            has_spare_thread: false,
            run: Run::new(agent, settings),
        })
    }

    /// Names the step that is under way, which `lanes` take, in the errors of `work`.
    pub fn at_step<R>(&mut self, lanes: usize, work: impl FnOnce(&mut Self) -> Result<R>) -> Result<R> {
        let env_steps = self.run.progress.env_steps.saturating_add(lanes as u64);
        work(self).map_err(|cause| Error::Step { env_steps, cause: Box::new(cause) })
    }

    /// Fills `actions`.
    pub fn explore(&mut self, obs: Obs<'_>, lanes: usize) -> Result<()> {
        let Run { agent, progress, settings: RunSettings { steps, log_freq, .. }, .. } = &mut self.run;
        let next_row = progress.env_steps.checked_div(*log_freq).map(|rows| (rows + 1).saturating_mul(*log_freq));
        progress.report_at = next_row.map_or(u64::MAX, |step| step.min(*steps));
        check_finite("the observation", obs, lanes)?;
        agent.explore(obs, *progress, &mut self.actions)
    }

    /// Counts a step and learns from it. Steps that are refused change nothing.
    pub fn learn(run: &mut Run, phase: &mut Phase, steps: &Steps<'_>) -> Result<()> {
        let (lanes, episodes) = (steps.reward.len(), steps.episodes()?);
        check_finite("the reward", Obs::Floats(steps.reward), lanes)?;
        check_finite("the observation", steps.next_obs, lanes)?;
        run.progress.advance(lanes);
        run.agent.learn(steps, run.progress).inspect_err(|_| *phase = Phase::Failed)?;
        if run.progress.env_steps >= run.settings.steps {
            run.ending = Some(Ending::Completed);
            run.agent.finish(run.progress).inspect_err(|_| *phase = Phase::Failed)?;
        }
        run.episode_ended = !episodes.is_empty();
        if run.episode_ended {
            run.record(episodes, steps.reports);
        }
        Ok(())
    }

    /// Does what follows a step. An error keeps none of the rest from being done, and the first is returned.
    pub fn settle(&mut self, world: &mut dyn World) -> Result<()> {
        let (run, mut outcome) = (&mut self.run, Ok(()));
        // The user's observers come first, so that the final evaluation and row follow any stop.
        run.row.clear();
        self.observers.iter_mut().for_each(|observer| keep_first(&mut outcome, observer.after_step(run)));
        run.stop_on_time();
        keep_first(&mut outcome, self.evaluate_and_log(world));
        outcome
    }

    /// The part of [`settle`](Self::settle) that a resumed run does again if its evaluation was interrupted.
    pub fn evaluate_and_log(&mut self, world: &mut dyn World) -> Result<()> {
        let is_due = self.evaluator.as_ref().is_some_and(|evaluator| evaluator.is_due(&mut self.run));
        let collected = self.collect_evaluation(is_due || self.run.ending.is_some());
        let is_sent_away = is_due && collected.is_ok() && self.may_evaluate_in_background();
        let (run, interrupt) = (&mut self.run, &*self.interrupt);
        let mut outcome = match self.evaluator.as_mut().filter(|_| is_due) {
            _ if collected.is_err() => collected,
            _ if is_sent_away => self.evaluate_in_background(),
            Some(Evaluator::Own(env)) => evaluator::evaluate(run, env, interrupt),
            Some(Evaluator::Borrowing) => world.lend(run, &mut |run, env| evaluator::evaluate(run, env, interrupt)),
            _ => Ok(()),
        };
        let run = &mut self.run;
        if let Err(Error::Interrupted) = outcome {
            run.history.unsettled = Some(Unsettled {
                previous_steps: run.progress.previous_steps,
                was_stopped: run.ending == Some(Ending::Stopped),
                row: SavedRow::of(&run.row),
            });
            return self.end(world, Ending::Interrupted);
        }
        // An evaluation that has failed is not tried again until the next is due.
        run.history.standings.due_since.take_if(|_| outcome.is_err());
        if run.is_due(run.settings.log_freq) {
            Logs::collect(run);
        }
        if !run.row.is_empty() || is_sent_away {
            Logs::stamp(run);
            keep_first(&mut outcome, self.write_row());
        }

        let (run, is_interrupted) = (&self.run, self.interrupt.load(Ordering::Relaxed));
        if let Some(ending) = run.ending.or(is_interrupted.then_some(Ending::Interrupted)) {
            keep_first(&mut outcome, self.end(world, ending));
        } else if self.checkpoints.is_due(run.progress) {
            keep_first(&mut outcome, self.save(world, true));
        }
        outcome
    }

    /// Writes the run's row, unless that has to wait for an evaluation.
    pub fn write_row(&mut self) -> Result<()> {
        let run = &mut self.run;
        if let Some(pending) = &mut run.history.pending {
            pending.rows.push(SavedRow::of(&run.row));
            return Ok(());
        }
        let mut outcome = self.logs.write(run);
        self.observers.iter_mut().for_each(|observer| keep_first(&mut outcome, observer.after_row(run)));
        outcome
    }

    pub fn end(&mut self, world: &mut dyn World, ending: Ending) -> Result<()> {
        let mut outcome = Ok(());
        self.call_evaluation_back();
        self.run.ending = Some(ending);
        self.observers.iter_mut().for_each(|observer| keep_first(&mut outcome, observer.finish(&mut self.run)));
        outcome.and(self.close(world))
    }
}

pub fn keep_first(outcome: &mut Result<()>, next: Result<()>) {
    if next.is_err() && outcome.is_ok() {
        *outcome = next;
    }
}

fn check_finite(what: &str, values: Obs<'_>, lanes: usize) -> Result<()> {
    let (floats, _) = values.blocks();
    match check::first_not_finite(floats) {
        Some(index) => Err(Error::NotFinite(format!("{what} of environment {}", index * lanes / floats.len()))),
        None => Ok(()),
    }
}
