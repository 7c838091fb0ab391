use tallow_core::{Archive, Result};

use crate::Run;

/// Watches a run, and may add to its logs or stop it.
///
/// A closure `FnMut(&mut Run) -> Result<()>` is an observer.
#[doc(alias = "callback")]
pub trait Observer: Send {
    /// Runs before the first step, after any checkpoint has been restored, and again if the run goes on after `finish`.
    fn start(&mut self, _run: &mut Run) -> Result<()> {
        Ok(())
    }

    /// Runs after each vector step and the learning that followed it.
    fn after_step(&mut self, run: &mut Run) -> Result<()>;

    /// Runs after each row of the logs is complete, with the agent's and the evaluation's scalars in [`Run::row`].
    fn after_row(&mut self, _run: &Run) -> Result<()> {
        Ok(())
    }

    /// Runs when the run has ended or been interrupted.
    fn finish(&mut self, _run: &mut Run) -> Result<()> {
        Ok(())
    }

    /// Whether it needs each evaluation and each row at its own step. If none does, evaluations may run in the background.
    fn follows_evaluations(&self) -> bool {
        true
    }

    /// Saves or restores whatever must carry over when the run is resumed.
    fn persist(&mut self, _archive: &mut Archive<'_>) -> Result<()> {
        Ok(())
    }
}

impl<F: FnMut(&mut Run) -> Result<()> + Send> Observer for F {
    fn after_step(&mut self, run: &mut Run) -> Result<()> {
        self(run)
    }
}
