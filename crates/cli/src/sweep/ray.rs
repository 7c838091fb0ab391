//! Hands a sweep to Ray through `python/ray_sweep.py`, and takes in the folders that come back.

use std::io::{BufRead, BufReader, Write};
use std::num::NonZero;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use serde::Deserialize;
use tallow_core::{Error, InFile, Result};
use tallow_runner::RunFolder;
use walkdir::WalkDir;

use super::{Board, RunOutcome, Sweep};

/// Returned folders wait here, so that a run's own folder never holds half a transfer.
const INBOX: &str = ".incoming";

/// One line of the driver's output.
#[derive(Deserialize)]
struct Arrival {
    /// The run, or `None` if the whole sweep cannot go on.
    index: Option<usize>,
    error: Option<String>,
}

impl Sweep {
    /// As [`run`](Self::run), on the Ray cluster at `address`, which schedules the runs and retries those on lost nodes.
    ///
    /// `program` is a `tallow` executable that the nodes can run; it is sent to them. With an empty path they run
    /// the Python package.
    pub fn run_on_ray(
        &self,
        out: &Path,
        address: &str,
        jobs: Option<NonZero<usize>>,
        program: &Path,
        interrupt: &AtomicBool,
    ) -> Result<Vec<RunOutcome>> {
        let (board, inbox) = (Board::new(self, out)?, out.join(INBOX));
        let describe = |index: usize| {
            let (name, job) = &self.0[index];
            let (config, needs_gpu) = (job.to_config().to_string(), job.settings.get("device") == Some(&"cuda".into()));
            serde_json::json!({"index": index, "folder": out.join(name).to_string_lossy(), "config": config, "needs_gpu": needs_gpu})
        };
        let runs: Vec<_> = board.pending().map(describe).collect();
        if runs.is_empty() {
            return Ok(board.finish());
        }
        let inbox_lock = RunFolder::open_or_create(&inbox)?;
        let request = serde_json::json!({
            "address": address, "jobs": jobs, "program": program.to_string_lossy(), "inbox": inbox.to_string_lossy(), "runs": runs,
        });

        let python = tallow_envs::interpreter();
        let mut command = Command::new(&python);
        command.args(["-c", include_str!("../../python/ray_sweep.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // Ctrl-C must not reach Ray's own handlers before the runs have come back.
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut driver = command.spawn().map_err(|cause| {
            Error::Setting(format!("cannot start Python as {python:?}: {cause}; set TALLOW_PYTHON"))
        })?;
        let (mut input, output) =
            driver.stdin.take().zip(driver.stdout.take()).ok_or_else(|| Error::other("Python has no pipes"))?;
        // A driver that has died is noticed below.
        let _ = writeln!(input, "{request}");
        let (sender, arrivals) = channel();
        std::thread::spawn(move || {
            let lines = BufReader::new(output).lines().map_while(Result::ok);
            lines
                .filter_map(|line| serde_json::from_str::<Arrival>(&line).ok())
                .try_for_each(|arrival| sender.send(arrival))
        });

        let (mut failure, mut is_stopping) = (None, false);
        while board.pending().next().is_some() && failure.is_none() {
            if interrupt.load(Ordering::Relaxed) && !std::mem::replace(&mut is_stopping, true) {
                // The driver has each run write a checkpoint, brings those back, and ends.
                let _ = writeln!(input);
            }
            match arrivals.recv_timeout(Duration::from_millis(100)) {
                Ok(Arrival { index: Some(index), error }) => {
                    let folder = out.join(&self.0[index].0);
                    let delivered = deliver(&inbox.join(index.to_string()), &folder);
                    let outcome = error.map_or(delivered, |error| Err(Error::other(error)));
                    let summary = outcome.and_then(|()| RunFolder::summary(&folder)?.ok_or(Error::Interrupted));
                    board.record(index, summary);
                }
                Ok(Arrival { index: None, error }) => failure = Some(error.unwrap_or_default()),
                Err(RecvTimeoutError::Disconnected) => failure = Some("the Ray driver ended early".into()),
                Err(RecvTimeoutError::Timeout) => {}
            }
        }
        // The driver ends when its input closes, and Ray then cancels what is left.
        drop(input);
        driver.wait()?;
        // A network file system does not delete a folder in which a file is open.
        drop(inbox_lock);
        std::fs::remove_dir_all(&inbox).in_file(&inbox)?;
        failure.filter(|_| !is_stopping).map_or_else(|| Ok(board.finish()), |cause| Err(Error::other(cause)))
    }
}

/// Moves the files that came back into the run's folder. The summary, which marks it finished, goes last.
fn deliver(from: &Path, to: &Path) -> Result<()> {
    let files = WalkDir::new(from).into_iter().filter_map(Result::ok).filter(|entry| entry.file_type().is_file());
    let mut names: Vec<_> =
        files.filter_map(|entry| Some(entry.path().strip_prefix(from).ok()?.to_path_buf())).collect();
    names.sort_by_key(|name| (name == RunFolder::SUMMARY, name == RunFolder::CHECKPOINT));
    let _lock = (!names.is_empty()).then(|| RunFolder::open_or_create(to)).transpose()?;
    for name in names {
        let target = to.join(&name);
        target
            .parent()
            .map_or(Ok(()), std::fs::create_dir_all)
            .and_then(|()| std::fs::rename(from.join(name), &target))
            .in_file(&target)?;
    }
    Ok(())
}
