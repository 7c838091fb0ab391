//! A Python process, which does not outlive Tallow, and nor does anything that it starts.

use std::ffi::{OsStr, OsString};
use std::io::{self, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::sync::OnceLock;

use tallow_core::{Error, Result};

/// The interpreter that Tallow itself runs in, if it does.
pub static HOST: OnceLock<OsString> = OnceLock::new();

/// The interpreter that runs environments: `TALLOW_PYTHON`, or else the [`HOST`], or else the `python3` on the path.
pub fn interpreter() -> OsString {
    let chosen = std::env::var_os("TALLOW_PYTHON").filter(|name| !name.is_empty());
    chosen.or_else(|| HOST.get().cloned()).unwrap_or_else(|| "python3".into())
}

pub struct Process {
    child: Child,
    guardian: Option<Child>,
    parent: u32,
}

impl Process {
    /// Runs `script`, and returns its standard input and output too.
    pub fn spawn(interpreter: &OsStr, script: &str) -> Result<(Self, ChildStdin, ChildStdout)> {
        let mut command = Command::new(interpreter);
        command.args(["-c", script]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // There is a worker for each core already.
        for knob in ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"] {
            command.env(knob, std::env::var_os(knob).unwrap_or_else(|| "1".into()));
        }
        // The order of a set of strings must not differ from one process to the next.
        command.env("PYTHONHASHSEED", std::env::var_os("PYTHONHASHSEED").unwrap_or_else(|| "0".into()));
        let mut guardian = guard(&mut command)?;
        let mut child = command.spawn().map_err(|cause| {
            dismiss(guardian.take());
            Error::Setting(format!(
                "cannot start Python as {interpreter:?}: {cause}; install Python 3.10 or later (on Debian, `apt install python3 python3-pip`) \
                 and run `python3 -m pip install gymnasium`, or set TALLOW_PYTHON to an interpreter"
            ))
        })?;
        let pipes = child.stdin.take().zip(child.stdout.take());
        let process = Self { child, guardian, parent: std::process::id() };
        pipes.map(|(input, output)| (process, input, output)).ok_or_else(|| Error::other("Python has no pipes"))
    }

    /// False in a forked child.
    pub fn is_ours(&self) -> bool {
        self.parent == std::process::id()
    }

    pub fn has_ended(&mut self) -> bool {
        !matches!(self.child.try_wait(), Ok(None))
    }

    /// Kills whatever is left of it.
    pub fn end(&mut self) -> io::Result<ExitStatus> {
        if !self.is_ours() {
            return Err(io::Error::other("a forked process cannot use its parent's workers"));
        }
        self.child.kill()?;
        dismiss(self.guardian.take());
        self.child.wait()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // There is nobody left to tell.
        let _ = self.end();
    }
}

/// Puts `command` in the process group of a new guardian, which ends that group when it is dismissed or Tallow dies.
///
/// The worker cannot do this itself, as it may have crashed, or be stuck in C code that holds the interpreter's lock.
/// Where there is a `/proc`, processes that have left the group are found by a mark in their environment.
#[cfg(unix)]
fn guard(command: &mut Command) -> io::Result<Option<Child>> {
    use std::os::unix::process::CommandExt;
    const SCRIPT: &str = r#"
        trap '' HUP INT TERM
        read -r _ || sleep 2
        for file in $(grep -lsxz "TALLOW_GUARDIAN=$$-$1" /proc/[0-9]*/environ); do
            file=${file#/proc/}
            kill -s KILL "${file%/*}"
        done
        kill -s KILL 0"#;
    let stamp = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos().to_string();
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", SCRIPT, "tallow-guardian", &stamp]).env("PATH", "/usr/bin:/bin").current_dir("/");
    let guardian = shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).process_group(0).spawn()?;
    command.process_group(guardian.id() as i32).env("TALLOW_GUARDIAN", format!("{}-{stamp}", guardian.id()));
    Ok(Some(guardian))
}

#[cfg(not(unix))]
fn guard(_: &mut Command) -> io::Result<Option<Child>> {
    Ok(None)
}

fn dismiss(guardian: Option<Child>) {
    if let Some(mut guardian) = guardian {
        // A guardian that has gone has nothing left to do.
        let _ = guardian.stdin.as_mut().map(|input| input.write_all(b"\n"));
        let _ = guardian.wait();
    }
}
