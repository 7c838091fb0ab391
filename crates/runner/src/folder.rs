use std::fs::{self, File, TryLockError};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tallow_core::{Error, InFile, Result};

use crate::Summary;

/// The folder of one run, which no other process can use while this value lives.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    /// The operating system releases the lock however the process ends.
    _lock: File,
}

impl RunFolder {
    /// Every resolved setting, where the program made the run.
    pub const CONFIG: &str = "config.toml";
    /// The logged scalars.
    pub const PROGRESS: &str = "progress.csv";
    /// The same scalars, for TensorBoard.
    pub const EVENTS: &str = "events.out.tfevents.0.tallow";
    /// The last policy.
    pub const POLICY: &str = "policy.safetensors";
    /// The best evaluated policy.
    pub const BEST: &str = "best.safetensors";
    /// All that resuming needs.
    pub const CHECKPOINT: &str = "checkpoint/state.bin";
    /// The [`Summary`], once the run has ended.
    pub const SUMMARY: &str = "summary.json";

    /// Makes the folder for a new run. One that holds a run already is refused.
    pub fn create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let refuse_a_run = || {
            let names =
                [Self::CONFIG, Self::PROGRESS, Self::EVENTS, Self::POLICY, Self::BEST, Self::CHECKPOINT, Self::SUMMARY];
            let taken = names.into_iter().find(|name| path.join(name).exists());
            taken.map_or(Ok(()), |name| {
                Err(Error::Setting(format!("it already holds a run ({name}); resume that, or choose another folder")))
            })
        };
        // Looking first leaves a refused folder untouched; looking again under the lock settles a race.
        refuse_a_run().in_file(path)?;
        let folder = Self::open_or_create(path)?;
        refuse_a_run().in_file(path)?;
        Ok(folder)
    }

    /// Opens a folder, so that training resumes from its checkpoint if it has one.
    pub fn open_or_create(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        fs::create_dir_all(path).in_file(path)?;
        let lock = File::options().create(true).append(true).open(path.join(".lock")).in_file(path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), _lock: lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Setting("another process is training in this folder".into())),
            Err(TryLockError::Error(cause)) => Err(cause.into()),
        }
        .in_file(path)
    }

    /// The folder.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file `name` in one step.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        write_atomically(&self.path.join(name), |file| Ok(file.write_all(bytes)?))
    }

    /// The summary of the run in `path`, if it has ended.
    pub fn summary(path: impl AsRef<Path>) -> Result<Option<Summary>> {
        let path = path.as_ref().join(Self::SUMMARY);
        match fs::read(&path) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(None),
            read => serde_json::from_slice(&read.in_file(&path)?)
                .map_err(|cause| Error::Format(cause.to_string()))
                .in_file(&path),
        }
    }
}

/// Writes a file so that, whenever the process or the machine stops, `path` is whole: old or new.
pub fn write_atomically(path: &Path, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let partial = path.with_added_extension("partial");
    let attempt = || {
        let mut file = BufWriter::with_capacity(1 << 16, File::create(&partial)?);
        write(&mut file)?;
        file.flush()?;
        file.get_ref().sync_data()?;
        Ok::<_, Error>(fs::rename(&partial, path)?)
    };
    // The first error is the one to report, even if the remains cannot be removed.
    attempt().inspect_err(|_| drop(fs::remove_file(&partial))).in_file(path)
}
