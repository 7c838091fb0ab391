//! One Python process, spoken to over its standard input and output.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use tallow_core::serde_json::json;
use tallow_core::{Error, Result};

/// Marks the start of the replies, after anything that the interpreter printed while starting.
const GREETING: &[u8] = b"\0tallow-worker\n";
/// How long a worker may take to close its environments. It ends itself sooner if it can.
const GRACE: Duration = Duration::from_secs(3);

/// The requests that `tallow_worker.py` serves.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Verb {
    Make = b'M',
    Reset = b'R',
    Step = b'S',
    Draw = b'D',
    Save = b'V',
    Restore = b'L',
}

/// The interpreter that runs environments: `TALLOW_PYTHON`, or else the `python3` on the path.
pub fn interpreter() -> OsString {
    std::env::var_os("TALLOW_PYTHON").filter(|name| !name.is_empty()).unwrap_or_else(|| "python3".into())
}

pub struct Worker {
    child: Child,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    greeted: bool,
    message: Vec<u8>,
    /// How much of the latest answer has been taken.
    taken: usize,
}

impl Worker {
    pub fn spawn() -> Result<Self> {
        let mut command = Command::new(interpreter());
        command.args(["-c", include_str!("../../python/bootstrap.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        // There is a worker for each core already.
        for knob in ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"] {
            command.env(knob, std::env::var_os(knob).unwrap_or_else(|| "1".into()));
        }
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(&mut command, 0);
        let mut child = command.spawn().map_err(|cause| {
            Error::Setting(format!(
                "cannot start Python as {:?}: {cause}; install Python 3.10 or later (on Debian, `apt install python3 python3-pip`) \
                 and run `python3 -m pip install gymnasium`, or set TALLOW_PYTHON to an interpreter",
                interpreter()
            ))
        })?;
        let (requests, replies) =
            (child.stdin.take(), child.stdout.take().ok_or_else(|| Error::other("Python has no output pipe"))?);
        let mut worker = Self {
            child,
            requests,
            replies: BufReader::with_capacity(1 << 16, replies),
            greeted: false,
            message: Vec::new(),
            taken: 0,
        };
        let sources = json!({
            "tallow_atari": include_str!("../../python/tallow_atari.py"),
            "tallow_gym": include_str!("../../python/tallow_gym.py"),
            "tallow_lane": include_str!("../../python/tallow_lane.py"),
            "tallow_spaces": include_str!("../../python/tallow_spaces.py"),
            "tallow_worker": include_str!("../../python/tallow_worker.py"),
        });
        worker.message = format!("{sources}\n").into_bytes();
        worker.write_message();
        Ok(worker)
    }

    /// Sends a request. If the worker has died, [`receive`](Self::receive) says so.
    pub fn send(&mut self, verb: Verb, payload: &[u8]) {
        self.message.clear();
        self.message.push(verb as u8);
        self.message.extend((payload.len() as u32).to_le_bytes());
        self.message.extend_from_slice(payload);
        self.write_message();
    }

    fn write_message(&mut self) {
        self.requests.take_if(|pipe| pipe.write_all(&self.message).is_err());
    }

    /// Waits for the answer to the last request.
    pub fn receive(&mut self) -> Result<&[u8]> {
        let text = |message: &[u8]| String::from_utf8_lossy(message).into_owned();
        self.taken = 0;
        match self.read_message() {
            Ok(b'+') => Ok(&self.message),
            Ok(b'?') => Err(Error::Setting(text(&self.message))),
            Ok(_) => Err(Error::other(format!("the Python environment failed\n{}", text(&self.message)))),
            Err(_) => Err(Error::other(format!("the Python worker {:?} died ({})", interpreter(), self.stop()?))),
        }
    }

    /// The next `len` bytes of the latest answer.
    pub fn take(&mut self, len: usize) -> Result<&[u8]> {
        self.taken += len;
        let misfit = || Error::other("the Python environment returned an observation that does not fit its space");
        self.message.get(self.taken - len..self.taken).ok_or_else(misfit)
    }

    pub fn unread(&self) -> usize {
        self.message.len() - self.taken
    }

    pub fn has_died(&self) -> bool {
        self.requests.is_none()
    }

    pub fn ask(&mut self, verb: Verb, payload: &[u8]) -> Result<&[u8]> {
        self.send(verb, payload);
        self.receive()
    }

    fn read_message(&mut self) -> io::Result<u8> {
        while !self.greeted {
            self.message.clear();
            if self.replies.read_until(b'\n', &mut self.message)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.greeted = self.message.ends_with(GREETING);
        }
        let mut header = [0; 5];
        self.replies.read_exact(&mut header)?;
        let [kind, len @ ..] = header;
        self.message.resize(u32::from_le_bytes(len) as usize, 0);
        self.replies.read_exact(&mut self.message)?;
        Ok(kind)
    }

    /// Closes the pipe, which tells the worker to end, and kills it if it does not.
    fn stop(&mut self) -> io::Result<std::process::ExitStatus> {
        self.requests = None;
        let deadline = Instant::now() + GRACE;
        while self.child.try_wait()?.is_none() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.child.kill()?;
        self.child.wait()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // There is nobody left to tell, and a worker whose pipe has closed ends itself.
        let _ = self.stop();
    }
}
