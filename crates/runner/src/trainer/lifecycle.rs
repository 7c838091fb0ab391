//! Restoring, starting, saving and ending a run.

use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::time::Instant;

use tallow_core::{Archive, Error, InFile, Persist, Result};

use super::{Inner, Phase, World};
use crate::{Ending, Observer, RunFolder, checkpoint};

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
        run.history.extended_to =
            steps.saturating_add(if has_ended { run.progress.env_steps } else { run.settings.steps });
        run.plan(run.history.extended_to);
        if has_ended && steps > 0 {
            (run.ending, self.phase) = (None, Phase::Idle);
        }
    }

    /// The path of this file in the run's folder, if it is there.
    fn existing(&self, name: &str) -> Option<PathBuf> {
        self.run.folder.as_ref().map(|folder| folder.path().join(name)).filter(|path| path.exists())
    }

    fn read_checkpoint(&mut self, world: &mut dyn World) -> Result<()> {
        let started = Instant::now();
        match (self.existing(RunFolder::CHECKPOINT), self.existing(RunFolder::SUMMARY)) {
            (Some(path), _) => checkpoint::read(&path, &mut State(self, world))?,
            (None, Some(path)) => {
                return Err(Error::Setting("this run has ended without a checkpoint, so it cannot go on".into()))
                    .in_file(path);
            }
            (None, None) => {}
        }
        let run = &mut self.run;
        run.plan(run.settings.steps.max(run.history.extended_to));
        run.ending = match run.ending {
            Some(Ending::Stopped) => run.ending,
            _ => (run.progress.env_steps >= run.settings.steps).then_some(Ending::Completed),
        };
        self.checkpoints.note_cost(started);
        self.phase = Phase::Idle;
        Ok(())
    }

    fn begin(&mut self, world: &mut dyn World) -> Result<()> {
        if let Some(state) = self.observer_state.take() {
            Observers(&mut self.observers).restore(&state).inspect_err(|_| self.phase = Phase::Failed)?;
        }
        let summary = self.existing(RunFolder::SUMMARY);
        if self.run.ending.is_some_and(|ending| ending != Ending::Interrupted) {
            // A kill can fall between the last checkpoint and the summary.
            if summary.is_none() {
                self.save(world, false)?;
                self.write_summary()?;
            }
            self.phase = Phase::Over;
            return Ok(());
        }
        if let Some(path) = &summary {
            std::fs::remove_file(path).in_file(path)?;
        }
        let run = &mut self.run;
        (self.phase, run.ending, run.progress.previous_steps) = (Phase::Idle, None, run.progress.env_steps);
        world.ready(run)?;
        self.logs.open(run)?;
        self.evaluator.iter_mut().try_for_each(|evaluator| evaluator.start(run))?;
        self.observers.iter_mut().try_for_each(|observer| observer.start(run))?;
        self.phase = Phase::Running;
        Ok(())
    }

    /// Writes the files of a run that has ended or been interrupted.
    pub fn close(&mut self, world: &mut dyn World) -> Result<()> {
        self.phase = Phase::Closing;
        self.run.clock.stop();
        let interrupted = self.run.ending == Some(Ending::Interrupted);
        self.save(world, interrupted || !self.checkpoints.is_off())?;
        if !interrupted {
            self.write_summary()?;
        }
        self.phase = Phase::Over;
        Ok(())
    }

    pub fn save(&mut self, world: &mut dyn World, with_checkpoint: bool) -> Result<()> {
        let (Some(path), started) = (self.run.folder.as_ref().map(|folder| folder.path().to_owned()), Instant::now())
        else {
            return Ok(());
        };
        let policy = self.run.policy_file()?;
        self.run.write(RunFolder::POLICY, &policy)?;
        if with_checkpoint {
            self.logs.sync()?;
            checkpoint::write(&path.join(RunFolder::CHECKPOINT), &mut State(self, world))?;
            self.checkpoints.note_cost(started);
        }
        Ok(())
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
        match (has_state, archive.is_restoring()) {
            (true, true) => world.restored_state().ok_or_else(lost_ability)?.persist(archive)?,
            (true, false) => world.saved_state().ok_or_else(lost_ability)?.persist(archive)?,
            (false, restoring) => run.restarted_episodes |= restoring,
        }
        if archive.is_restoring() {
            archive.vec("observers", observer_state.insert(Vec::new()))
        } else {
            archive.vec("observers", &mut Observers(observers).save()?)
        }
    }
}

fn lost_ability() -> Error {
    Error::Format("the checkpoint holds the environment's state, which this environment cannot restore".into())
}

struct Observers<'a>(&'a mut [Box<dyn Observer>]);

impl Persist for Observers<'_> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.0.iter_mut().try_for_each(|observer| observer.persist(archive))
    }
}
