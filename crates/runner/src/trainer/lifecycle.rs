//! Restoring, starting, saving and ending a run.

use std::sync::atomic::Ordering;
use std::time::Instant;

use tallow_core::{Archive, Error, InFile, Persist, Result};

use super::{Inner, Phase, World};
use crate::evaluator::{Evaluator, save_best};
use crate::run::Unsettled;
use crate::{Change, Ending, Observer, RunFolder, checkpoint};

impl Inner {
    pub fn restore(&mut self, world: &mut dyn World) -> Result<()> {
        match self.phase {
            Phase::New => self.read_checkpoint(world).inspect_err(|_| self.phase = Phase::Failed),
            Phase::Failed => Err(Error::Input("this run has failed; build a new trainer to resume it".into())),
            _ => Ok(()),
        }
    }

    /// Makes ready for a step, and returns whether there is one to take.
    #[inline]
    pub fn start(&mut self, world: &mut dyn World) -> Result<bool> {
        if self.phase != Phase::Running {
            self.restore(world)?;
            if self.phase == Phase::Closing {
                self.close(world)?;
            }
            let goes_on = self.run.ending == Some(Ending::Interrupted) && !self.interrupt.load(Ordering::Relaxed);
            if self.phase == Phase::Idle || goes_on {
                self.begin(world)?;
            }
        }
        if self.phase == Phase::Running {
            self.run.clock.start();
        }
        Ok(self.phase == Phase::Running)
    }

    pub fn extend(&mut self, steps: u64) {
        let run = &mut self.run;
        let has_ended = matches!(run.ending, Some(Ending::Completed | Ending::Stopped));
        let (env_steps, from) = (run.progress.env_steps, run.settings.steps);
        let to = steps.saturating_add(if has_ended { env_steps } else { from });
        run.history.extended_to = to;
        run.plan(to);
        if to != from {
            run.note(Change { env_steps, key: "steps".into(), from: from.into(), to: to.into() });
        }
        if has_ended && steps > 0 {
            (run.ending, run.history.stops.by, self.phase) = (None, None, Phase::Idle);
        }
    }

    fn has(&self, name: &str) -> bool {
        self.run.folder.as_ref().is_some_and(|folder| folder.has(name))
    }

    fn read_checkpoint(&mut self, world: &mut dyn World) -> Result<()> {
        let started = Instant::now();
        if let Some(folder) = self.run.folder.take() {
            let outcome = self.read_from(&folder, world);
            self.run.folder = Some(folder);
            outcome?;
        }
        let run = &mut self.run;
        run.plan(run.settings.steps.max(run.history.extended_to));
        for change in std::mem::take(&mut run.changes) {
            if change.key.starts_with("eval_env") {
                run.history.standings.forget_trial();
            }
            // The plan may have been extended since the settings were written.
            if run.config.get(&change.key) != Some(&change.from) {
                run.note(Change { env_steps: run.progress.env_steps, ..change });
            }
        }
        run.ending = match run.ending {
            Some(Ending::Stopped) => run.ending,
            _ => (run.progress.env_steps >= run.settings.steps).then_some(Ending::Completed),
        };
        self.checkpoints.note_cost(started);
        self.phase = Phase::Idle;
        Ok(())
    }

    fn read_from(&mut self, folder: &RunFolder, world: &mut dyn World) -> Result<()> {
        if folder.has(RunFolder::CHECKPOINT) {
            checkpoint::read(folder, &mut State(self, world)).map_err(|cause| {
                let changes: Vec<_> =
                    self.run.changes.iter().filter(|change| change.key != "steps").map(Change::to_string).collect();
                if changes.is_empty() { cause } else { Error::Format(format!("{cause}; {}", changes.join(", "))) }
            })?;
        }
        if RunFolder::summary(folder.path())?.is_some_and(|summary| summary.env_steps > self.run.progress.env_steps) {
            let reason = "this run has ended without a checkpoint, so it cannot go on";
            return Err(Error::Setting(reason.into())).in_file(folder.path());
        }
        Ok(())
    }

    fn begin(&mut self, world: &mut dyn World) -> Result<()> {
        if let Some(state) = self.observer_state.take() {
            Observers(&mut self.observers).restore(&state).inspect_err(|_| self.phase = Phase::Failed)?;
        }
        let has_summary = self.has(RunFolder::SUMMARY);
        if self.run.ending.is_some_and(|ending| ending != Ending::Interrupted) && self.run.history.unsettled.is_none() {
            // A kill can fall between the last checkpoint and the summary.
            if !has_summary {
                self.save(world, false)?;
                self.write_summary()?;
            }
            self.phase = Phase::Over;
            return Ok(());
        }
        let run = &mut self.run;
        run.folder.iter().filter(|_| has_summary).try_for_each(|folder| folder.remove(RunFolder::SUMMARY))?;
        (self.phase, run.ending, run.progress.previous_steps) = (Phase::Idle, None, run.progress.env_steps);
        world.interrupt_by(&self.interrupt);
        if let Some(Evaluator::Own(env)) = &mut self.evaluator {
            env.interrupt_by(&self.interrupt);
        }
        world.ready(run)?;
        self.logs.open(run)?;
        // A killed run may have left a best policy from after its checkpoint.
        save_best(run)?;
        self.observers.iter_mut().try_for_each(|observer| observer.start(run))?;
        self.phase = Phase::Running;

        let Some(Unsettled { previous_steps, was_stopped, row }) = run.history.unsettled.take() else { return Ok(()) };
        run.progress.previous_steps = previous_steps.min(run.progress.env_steps);
        run.row = row.open();
        run.ending = was_stopped.then_some(Ending::Stopped);
        run.ending = run.ending.or((run.progress.env_steps >= run.settings.steps).then_some(Ending::Completed));
        run.episode_ended = true;
        self.evaluate_and_log(world)
    }

    /// Writes the files of a run that has ended or been interrupted.
    pub fn close(&mut self, world: &mut dyn World) -> Result<()> {
        self.phase = Phase::Closing;
        self.run.clock.stop();
        let interrupted = self.run.ending == Some(Ending::Interrupted);
        // A checkpoint that is there must not be left behind the other files.
        self.save(world, interrupted || !self.checkpoints.is_off() || self.has(RunFolder::CHECKPOINT))?;
        if !interrupted {
            self.write_summary()?;
        }
        self.phase = Phase::Over;
        Ok(())
    }

    pub fn save(&mut self, world: &mut dyn World, with_checkpoint: bool) -> Result<()> {
        let (Some(folder), started) = (self.run.folder.take(), Instant::now()) else { return Ok(()) };
        let mut write = || {
            self.run.policy_file()?.map_or(Ok(()), |policy| folder.write(RunFolder::POLICY, &policy))?;
            if with_checkpoint {
                self.logs.sync()?;
                checkpoint::write(&folder, &mut State(self, world))?;
                self.checkpoints.note_cost(started);
            }
            Ok(())
        };
        let outcome = write();
        self.run.folder = Some(folder);
        outcome
    }

    fn write_summary(&self) -> Result<()> {
        let text = serde_json::to_string_pretty(&self.run.summary()).map_err(Error::other)? + "\n";
        self.run.write(RunFolder::SUMMARY, text.as_bytes())
    }
}

/// All that a checkpoint holds.
struct State<'a>(&'a mut Inner, &'a mut dyn World);

impl Persist for State<'_> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let Self(Inner { run, observers, observer_state, logs, .. }, world) = self;
        archive.expect("n_envs", &world.lanes())?;
        archive.parts([run, logs])?;
        let mut has_state = world.saved_state().is_some();
        archive.value("environment can save", &mut has_state)?;
        if has_state && archive.is_restoring() {
            world.restore(&mut |state| state.persist(archive))?;
        } else if has_state {
            world.saved_state().ok_or_else(lost_ability)?.persist(archive)?;
        }
        if archive.is_restoring() {
            archive.vec("observers", observer_state.insert(Vec::new()))
        } else {
            archive.vec("observers", &mut Observers(observers).save()?)
        }
    }
}

pub fn lost_ability() -> Error {
    Error::Format("the checkpoint holds the environment's state, which this environment cannot restore".into())
}

struct Observers<'a>(&'a mut [Box<dyn Observer>]);

impl Persist for Observers<'_> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.0.iter_mut().try_for_each(|observer| observer.persist(archive))
    }
}
