//! The checkpoint file: a signature, a format version, an [`Archive`] and a checksum.

use std::io::{BufReader, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use tallow_core::{
    Archive, Auto, CHECKSUM_BYTES, Error, FORMAT_VERSION, InFile, Persist, Progress, Result, Sealer, check_version,
    verify_checksum,
};

use crate::RunFolder;
use crate::run::History;

const SIGNATURE: &[u8; 8] = b"TALLOWCK";
const HEADER_BYTES: u64 = 12;

/// Automatic checkpoints wait this many times as long as the last one took, and at least `MIN_WAIT`.
const WAIT_PER_COST: u32 = 100;
const MIN_WAIT: Duration = Duration::from_secs(30);

pub(crate) fn write(folder: &RunFolder, state: &mut dyn Persist) -> Result<()> {
    folder.replace(RunFolder::CHECKPOINT, |file| write_to(file, |archive| state.persist(archive)))
}

pub(crate) fn read(folder: &RunFolder, state: &mut dyn Persist) -> Result<()> {
    let mut attempt = || read_from(folder.open(RunFolder::CHECKPOINT)?, |archive| state.persist(archive));
    attempt().in_file(folder.path().join(RunFolder::CHECKPOINT))
}

/// Restores an `agent` alone from the checkpoint of a run that was built as it is. The run may be under way.
pub fn read_agent(path: &Path, agent: &mut dyn Persist) -> Result<()> {
    let restore = |archive: &mut Archive<'_>| {
        let mut history = History::default();
        archive.skip_past("ending")?;
        archive.description("history", &mut history)?;
        archive.skip_past(if history.pending.is_some() { "pending policy" } else { "best policy" })?;
        agent.persist(archive).map(|()| archive.skip_rest())
    };
    read_from(std::fs::File::open(path).in_file(path)?, restore).in_file(path)
}

/// Writes what `persist` saves.
pub fn write_to(file: &mut dyn Write, persist: impl FnOnce(&mut Archive<'_>) -> Result<()>) -> Result<()> {
    let mut file = Sealer::new(file);
    file.write_all(SIGNATURE)?;
    file.write_all(&FORMAT_VERSION.to_le_bytes())?;
    persist(&mut Archive::saving(&mut file))?;
    Ok(file.seal().map(drop)?)
}

/// Checks the whole file before `persist` restores anything.
pub fn read_from(file: impl Read + Seek, persist: impl FnOnce(&mut Archive<'_>) -> Result<()>) -> Result<()> {
    let mut file = BufReader::with_capacity(1 << 16, file);
    let (len, mut signature, mut version) = (file.seek(SeekFrom::End(0))?, [0; 8], [0; 4]);
    file.rewind()?;
    let body = len.checked_sub(HEADER_BYTES + CHECKSUM_BYTES as u64);
    let Some(body) = body.filter(|_| file.read_exact(&mut signature).is_ok() && signature == *SIGNATURE) else {
        return Err(Error::Format("the file is damaged, or is not a Tallow checkpoint".into()));
    };
    file.read_exact(&mut version)?;
    let version = u32::from_le_bytes(version);
    check_version(version)?;
    file.rewind()?;
    verify_checksum(&mut file, len)?;
    file.seek(SeekFrom::Start(HEADER_BYTES))?;
    let mut archive = Archive::restoring(&mut file, body).of_version(version)?;
    persist(&mut archive)?;
    archive.finish()
}

/// Decides when the next checkpoint is due.
pub(crate) struct Timer {
    interval: Auto<u64>,
    due_at: Instant,
    steps_until_look: u32,
}

impl Timer {
    /// Reading the clock takes as long as stepping a small environment, so it is not done every step.
    const STEPS_PER_LOOK: u32 = 16;

    pub fn new(interval: Auto<u64>) -> Self {
        Self { interval, due_at: Instant::now() + MIN_WAIT, steps_until_look: 0 }
    }

    pub fn is_off(&self) -> bool {
        self.interval == Auto::Fixed(0)
    }

    pub fn is_due(&mut self, progress: Progress) -> bool {
        self.steps_until_look = self.steps_until_look.checked_sub(1).unwrap_or(Self::STEPS_PER_LOOK);
        match self.interval {
            Auto::Fixed(interval) => progress.crossed(interval),
            Auto::Auto => self.steps_until_look == 0 && Instant::now() >= self.due_at,
        }
    }

    /// Notes that a checkpoint has just been written or read, which took since `started`.
    pub fn note_cost(&mut self, started: Instant) {
        self.due_at = Instant::now() + MIN_WAIT.max(started.elapsed() * WAIT_PER_COST);
    }
}
