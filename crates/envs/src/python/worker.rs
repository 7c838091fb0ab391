//! One Python process, spoken to over its standard input and output.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{ChildStdin, ChildStdout};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tallow_core::serde_json::Value;
use tallow_core::{Error, Result};

use super::patience::Patience;
use super::process::{Process, interpreter};

/// Marks the start of the replies, after anything that the interpreter printed while starting.
const GREETING: &[u8] = b"\0tallow-worker\n";
/// How long each of a worker's environments may take to close.
const CLOSING: Duration = Duration::from_secs(30);

macro_rules! sources {
    ($($name:literal),*) => { [$((concat!("tallow_", $name), include_str!(concat!("../../python/tallow_", $name, ".py")))),*] };
}

/// The name and the text of each Python module.
pub const SOURCES: [(&str, &str); 13] = sources!(
    "actions",
    "atari",
    "find",
    "generators",
    "gym",
    "images",
    "info",
    "lane",
    "masks",
    "observations",
    "spaces",
    "worker",
    "wrappers"
);

/// The requests that `tallow_worker.py` serves.
#[derive(Clone, Copy)]
#[repr(u8)]
pub enum Verb {
    Load = b'I',
    Make = b'M',
    Trial = b'T',
    Close = b'C',
    Reset = b'R',
    Step = b'S',
    Rest = b'Z',
    Draw = b'D',
    Save = b'V',
    Restore = b'L',
}

impl Verb {
    fn action(self) -> &'static str {
        match self {
            Self::Load | Self::Make => "start",
            Self::Trial | Self::Step | Self::Rest => "step",
            Self::Close => "close",
            Self::Reset => "reset",
            Self::Draw => "render",
            Self::Save | Self::Restore => "save or restore its state",
        }
    }
}

pub struct Worker {
    process: Arc<Mutex<Process>>,
    requests: Option<ChildStdin>,
    replies: BufReader<ChildStdout>,
    greeted: bool,
    asked: Verb,
    message: Vec<u8>,
    /// How much of the latest answer has been taken.
    taken: usize,
    pub patience: Arc<Patience>,
    /// The number of environments that it must close.
    pub lanes: usize,
}

impl Worker {
    /// Starts a worker for the environment `name`, which imports what that kind needs while the caller goes on.
    pub fn spawn(name: &str) -> Result<Self> {
        let (process, requests, replies) = Process::spawn(include_str!("../../python/bootstrap.py"))?;
        let sources: Value = SOURCES.into_iter().collect();
        let process = Arc::new(Mutex::new(process));
        let doomed = Arc::downgrade(&process);
        let mut worker = Self {
            process,
            requests: Some(requests),
            replies: BufReader::with_capacity(1 << 16, replies),
            greeted: false,
            asked: Verb::Load,
            message: format!("{sources}\n").into_bytes(),
            taken: 0,
            patience: Patience::start(name, move || _ = doomed.upgrade().map(|process| lock(&process).end()))?,
            lanes: 0,
        };
        worker.write_message();
        worker.send(Verb::Load, name.as_bytes());
        Ok(worker)
    }

    /// Sends a request. If the worker has died, [`receive`](Self::receive) says so.
    pub fn send(&mut self, verb: Verb, payload: &[u8]) {
        self.asked = verb;
        self.message.clear();
        self.message.push(verb as u8);
        self.message.extend((payload.len() as u64).to_le_bytes());
        self.message.extend_from_slice(payload);
        self.write_message();
    }

    pub fn send_json(&mut self, verb: Verb, payload: &Value) {
        self.send(verb, payload.to_string().as_bytes());
    }

    fn write_message(&mut self) {
        self.requests.take_if(|pipe| pipe.write_all(&self.message).is_err());
    }

    /// Waits for the answer to the last request.
    pub fn receive(&mut self) -> Result<&[u8]> {
        let text = |message: &[u8]| String::from_utf8_lossy(message).into_owned();
        self.taken = 0;
        match self.patience.clone().watched(self.asked.action(), || self.read_message()) {
            Some(Ok(b'+')) => Ok(&self.message),
            Some(Ok(b'?')) => Err(Error::Setting(text(&self.message))),
            Some(Ok(_)) => Err(Error::other(format!("the Python environment failed\n{}", text(&self.message)))),
            Some(Err(_)) => Err(Error::other(format!("the Python worker {:?} died ({})", interpreter(), self.stop()?))),
            None => self.stop().map_err(Error::from).and(Err(Error::Interrupted)),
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
        let mut header = [0; 9];
        self.replies.read_exact(&mut header)?;
        let [kind, len @ ..] = header;
        self.message.resize(u64::from_le_bytes(len) as usize, 0);
        self.replies.read_exact(&mut self.message)?;
        Ok(kind)
    }

    /// Closes the pipe, which tells the worker to close its environments and to exit as any Python program does.
    pub fn hang_up(&mut self) {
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

impl Drop for Worker {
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
