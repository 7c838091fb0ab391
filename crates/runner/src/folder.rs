use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use tallow_core::{Error, InFile, Result};

use crate::Summary;
use crate::dir::{Access, Dir};

const LOCK: &str = ".lock";

/// The folder of one run, which no other process can use while this value lives.
///
/// If the folder is moved, its files go with it. Nothing is ever written to another that takes its name.
#[derive(Debug)]
pub struct RunFolder {
    path: PathBuf,
    dir: Dir,
    /// The operating system releases the lock however the process ends.
    lock: File,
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
        let dir = Dir::open(path).in_file(path)?;
        let lock = dir.file(LOCK.as_ref(), Access::Extend).in_file(path)?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: path.into(), dir, lock }),
            Err(TryLockError::WouldBlock) => Err(Error::Setting("another process is training in this folder".into())),
            Err(TryLockError::Error(cause)) => Err(cause.into()),
        }
        .in_file(path)
    }

    /// Where the folder was when it was opened.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Replaces the file `name` in one step.
    pub fn write(&self, name: &str, bytes: &[u8]) -> Result<()> {
        self.replace(name, |file| Ok(file.write_all(bytes)?))
    }

    /// Whether the folder is no longer at its [`path`](Self::path).
    pub fn has_moved(&self) -> bool {
        !Dir::current().holds(&self.path.join(LOCK), &self.lock)
    }

    pub(crate) fn replace(&self, name: &str, write: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
        self.check_lock()?;
        if let Some((inner, _)) = name.split_once('/').filter(|(inner, _)| !self.has(inner)) {
            self.dir.make_dir(inner.as_ref()).in_file(self.path.join(inner))?;
        }
        self.dir.replace(name.as_ref(), write).in_file(self.path.join(name))
    }

    /// Without its lock file, the folder has been deleted or emptied, and may be another run's by now.
    fn check_lock(&self) -> Result<()> {
        let lost = || Error::other("the run's folder has been deleted or emptied, so nothing more can be saved");
        if self.holds(LOCK, &self.lock) { Ok(()) } else { Err(lost()).in_file(&self.path) }
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        self.dir.has(name.as_ref())
    }

    pub(crate) fn holds(&self, name: &str, file: &File) -> bool {
        self.dir.holds(name.as_ref(), file)
    }

    pub(crate) fn open(&self, name: &str) -> io::Result<File> {
        self.dir.file(name.as_ref(), Access::Read)
    }

    /// All that a file holds, or nothing if it does not exist.
    pub(crate) fn read(&self, name: &str) -> Result<Vec<u8>> {
        self.check_lock()?;
        read_if_there(self.open(name)).in_file(self.path.join(name))
    }

    pub(crate) fn open_to_extend(&self, name: &str) -> Result<File> {
        self.dir.file(name.as_ref(), Access::Extend).in_file(self.path.join(name))
    }

    pub(crate) fn remove(&self, name: &str) -> Result<()> {
        self.check_lock()?;
        self.dir.remove(name.as_ref()).in_file(self.path.join(name))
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

/// All that a file holds, or nothing if it does not exist.
pub(crate) fn read_if_there(file: io::Result<File>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match file {
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => {}
        file => _ = file?.read_to_end(&mut bytes)?,
    }
    Ok(bytes)
}
