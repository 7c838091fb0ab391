//! One Python process, spoken to over its standard input and output.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tallow_core::serde_json::Value;
use tallow_core::{Error, Result};

use super::patience::Patience;
use super::process::Process;
use super::worker::Verb;

/// Marks the start of the replies, after anything that the interpreter printed while starting.
const GREETING: &[u8] = b"\0tallow-worker\n";
/// How long each of a worker's environments may take to close.
const CLOSING: Duration = Duration::from_secs(30);

macro_rules! sources {
    ($($name:literal),*) => { [$((concat!("tallow_", $name), include_str!(concat!("../../python/tallow_", $name, ".py")))),*] };
}

/// The name and the text of each Python module.
pub const SOURCES: [(&str, &str); 15] = sources!(
    "actions",
    "atari",
    "find",
    "generators",
    "goals",
    "gym",
    "images",
    "info",
    "lane",
    "masks",
    "observations",
    "sources",
    "spaces",
    "worker",
    "wrappers"
);

/// Asked when a signal breaks off a wait: whether it was one that should interrupt.
pub static ON_SIGNAL: OnceLock<fn() -> bool> = OnceLock::new();

/// An exception in a worker.
#[derive(Debug)]
pub struct Raised {
    /// Its traceback.
    pub text: String,
    /// The exception itself, if the worker was made by a factory and could pickle it.
    pub pickled: Vec<u8>,
}

impl std::fmt::Display for Raised {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the Python environment failed\n{}", self.text)
    }
}

impl std::error::Error for Raised {}

pub struct Pipes {
    interpreter: OsString,
    process: Arc<Mutex<Process>>,
    requests: Option<ChildStdin>,
    replies: BufReader<Replies>,
    greeted: bool,
    asked: Verb,
    pub patience: Arc<Patience>,
    /// The number of environments that it must close.
    pub lanes: usize,
}

struct Replies(ChildStdout, Arc<Patience>);

impl Read for Replies {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect_err(|cause| {
            if cause.kind() == io::ErrorKind::Interrupted && ON_SIGNAL.get().is_some_and(|interrupts| interrupts()) {
                self.1.interrupt();
            }
        })
    }
}

impl Pipes {
    /// Starts a worker for the environment `name`, which imports what that kind needs while the caller goes on.
    pub fn spawn(interpreter: OsString, name: &str) -> Result<Self> {
        let (process, mut requests, replies) = Process::spawn(&interpreter, include_str!("../../python/bootstrap.py"))?;
        let process = Arc::new(Mutex::new(process));
        let doomed = Arc::downgrade(&process);
        let patience = Patience::start(name, move || _ = doomed.upgrade().map(|process| lock(&process).end()))?;
        let sources = format!("{}\n", SOURCES.into_iter().collect::<Value>());
        let mut pipes = Self {
            interpreter,
            process,
            requests: requests.write_all(sources.as_bytes()).ok().map(|()| requests),
            replies: BufReader::with_capacity(1 << 16, Replies(replies, patience.clone())),
            greeted: false,
            asked: Verb::Load,
            patience,
            lanes: 0,
        };
        pipes.send(Verb::Load, name.as_bytes(), &mut Vec::new());
        Ok(pipes)
    }

    pub fn send(&mut self, verb: Verb, payload: &[u8], message: &mut Vec<u8>) {
        self.asked = verb;
        message.clear();
        message.push(verb as u8);
        message.extend((payload.len() as u64).to_le_bytes());
        message.extend_from_slice(payload);
        self.requests.take_if(|pipe| pipe.write_all(message).is_err());
    }

    pub fn receive(&mut self, message: &mut Vec<u8>) -> Result<()> {
        let text = |message: &[u8]| String::from_utf8_lossy(message).into_owned();
        match self.patience.clone().watched(self.asked.action(), || self.read_message(message)) {
            Some(Ok(b'+')) => Ok(()),
            Some(Ok(b'?')) => Err(Error::Setting(text(message))),
            Some(Ok(_)) => {
                let mut parts = message.splitn(2, |&byte| byte == 0);
                let (text, pickled) = (text(parts.next().unwrap_or_default()), parts.next().unwrap_or_default().into());
                Err(Error::other(Raised { text, pickled }))
            }
            Some(Err(_)) => {
                let status = self.stop()?;
                Err(Error::other(format!("the Python worker {:?} died ({status})", self.interpreter)))
            }
            None => self.stop().map_err(Error::from).and(Err(Error::Interrupted)),
        }
    }

    pub fn has_died(&self) -> bool {
        self.requests.is_none()
    }

    fn read_message(&mut self, message: &mut Vec<u8>) -> io::Result<u8> {
        while !self.greeted {
            message.clear();
            if self.replies.read_until(b'\n', message)? == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
            self.greeted = message.ends_with(GREETING);
        }
        let mut header = [0; 9];
        self.replies.read_exact(&mut header)?;
        let [kind, len @ ..] = header;
        message.resize(u64::from_le_bytes(len) as usize, 0);
        self.replies.read_exact(message)?;
        Ok(kind)
    }

    /// Tells the worker to close its environments, and to exit as any Python program does.
    pub fn hang_up(&mut self) {
        // Closing the pipe is not enough if a forked child holds it too. That child must leave the worker alone.
        if lock(&self.process).is_ours() && !matches!(self.asked, Verb::Load) {
            self.send(Verb::Quit, &[], &mut Vec::new());
        }
        self.requests = None;
    }

    fn stop(&mut self) -> io::Result<std::process::ExitStatus> {
        self.hang_up();
        let limit = CLOSING.saturating_mul(self.lanes.max(1) as u32);
        self.patience.wait("close", Duration::from_secs(2), limit, || {
            (0..100).any(|_| lock(&self.process).has_ended() || (std::thread::sleep(Duration::from_millis(1)), false).1)
        });
        lock(&self.process).end()
    }
}

impl Drop for Pipes {
    fn drop(&mut self) {
        // One that has made nothing has nothing to close. Of any other there is nobody left to tell.
        if !matches!(self.asked, Verb::Load) {
            let _ = self.stop();
        }
    }
}

fn lock(process: &Mutex<Process>) -> MutexGuard<'_, Process> {
    process.lock().unwrap_or_else(PoisonError::into_inner)
}
