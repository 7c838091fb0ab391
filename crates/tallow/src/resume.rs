//! Carrying on the run in a folder.

use std::path::Path;

use tallow_core::{Error, Result, check};
use tallow_runner::{Ending, RunFolder, RunSettings, Trainer};
use toml::{Table, Value};

use crate::Job;
use crate::settings::{apply, read_toml, to_table};

impl Job {
    /// A trainer that carries on the run in `folder`, or `None` if nothing is left to do.
    ///
    /// `changes` may hold `steps`, which extends the run and is stored, and `threads` and `device`, which are not.
    pub fn resume(folder: impl AsRef<Path>, changes: &Table) -> Result<Option<Trainer>> {
        let folder = folder.as_ref();
        let mut job = Self::of_run(folder)?.going_on_in(folder);
        let changeable = ["steps", "threads", "device"];
        if let Some(key) = changes.keys().find(|key| !changeable.contains(&key.as_str())) {
            return Err(check::unknown("setting for a resumed run", key, changeable));
        }
        let steps_of = |job: &Self| {
            Ok::<_, Error>(apply::<RunSettings>(&to_table(&RunSettings::default())?, &job.settings)?.steps)
        };
        let planned = steps_of(&job)?;
        job.settings.extend(changes.clone());
        let steps = steps_of(&job)?;
        let summary = RunFolder::summary(folder)?;
        // A run that stopped early goes on only if it is asked to, and then to any later step.
        let stopped_at = summary.as_ref().filter(|run| run.ending == Some(Ending::Stopped)).map(|run| run.env_steps);
        let least = stopped_at.unwrap_or(planned);
        check::require(
            "steps",
            steps,
            steps >= least.min(planned),
            format!("at least the {least} that the run has planned or taken"),
        )?;
        let is_asked = changes.contains_key("steps");
        if summary.is_some_and(|run| run.env_steps >= steps || (stopped_at.is_some() && !is_asked)) {
            return Ok(None);
        }

        let locked = RunFolder::open_or_create(folder)?;
        let mut trainer = job.prepare()?.trainer.in_folder(locked)?;
        if steps != planned || stopped_at.is_some() {
            // Only a run whose checkpoint opens has its plan changed.
            trainer.restore()?;
            stopped_at.map_or(Ok(()), |stopped_at| trainer.extend(steps - stopped_at))?;
            let path = folder.join(RunFolder::CONFIG);
            let mut config = read_toml(&path)?;
            config.insert("steps".into(), Value::try_from(steps).map_err(Error::other)?);
            tallow_runner::write_atomically(&path, |file| Ok(file.write_all(config.to_string().as_bytes())?))?;
        }
        Ok(Some(trainer))
    }
}
