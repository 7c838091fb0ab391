//! Whatever answers requests for some lanes: a process, or Python in this one.

use tallow_core::serde_json::Value;
use tallow_core::{Error, Meanwhile, Result};

use super::pipes::Pipes;

/// The requests that `tallow_worker.py` serves.
#[derive(Clone, Copy)]
#[repr(u8)]
#[expect(missing_docs, reason = "the worker documents each")]
pub enum Verb {
    Load = b'I',
    Make = b'M',
    Trial = b'T',
    Close = b'C',
    Reset = b'R',
    Step = b'S',
    Rest = b'Z',
    Judge = b'G',
    Draw = b'D',
    Save = b'V',
    Restore = b'L',
    Call = b'X',
    Quit = b'Q',
}

impl Verb {
    pub(super) fn action(self) -> &'static str {
        match self {
            Self::Load | Self::Make => "start",
            Self::Trial | Self::Step | Self::Rest => "step",
            Self::Close | Self::Quit => "close",
            Self::Call => "answer",
            Self::Judge => "compute its rewards",
            Self::Reset => "reset",
            Self::Draw => "render",
            Self::Save | Self::Restore => "save or restore its state",
        }
    }
}

/// A worker that lives in this process.
pub trait Guest: Send {
    /// Overwrites a request's `message` with its answer, and does any work `meanwhile`.
    fn answer(&mut self, verb: Verb, message: &mut Vec<u8>, meanwhile: Option<Meanwhile<'_>>) -> Result<()>;
}

pub enum Line {
    Process(Box<Pipes>),
    Guest(Box<dyn Guest>, Verb),
}

pub struct Worker {
    line: Line,
    message: Vec<u8>,
    /// How much of the latest answer has been taken.
    taken: usize,
}

impl Worker {
    pub fn new(line: Line) -> Self {
        Self { line, message: Vec::new(), taken: 0 }
    }

    pub fn process(&mut self) -> Option<&mut Pipes> {
        if let Line::Process(pipes) = &mut self.line { Some(pipes) } else { None }
    }

    /// Sends a request. If the worker has died, [`receive`](Self::receive) says so.
    pub fn send(&mut self, verb: Verb, payload: &[u8]) {
        match &mut self.line {
            Line::Process(pipes) => pipes.send(verb, payload, &mut self.message),
            Line::Guest(_, asked) => {
                *asked = verb;
                payload.clone_into(&mut self.message);
            }
        }
    }

    pub fn send_json(&mut self, verb: Verb, payload: &Value) {
        self.send(verb, payload.to_string().as_bytes());
    }

    /// Waits for the answer to the last request.
    pub fn receive(&mut self) -> Result<&[u8]> {
        self.receive_after(None)
    }

    /// Likewise, once any work has been done `meanwhile`.
    pub fn receive_after(&mut self, meanwhile: Option<Meanwhile<'_>>) -> Result<&[u8]> {
        self.taken = 0;
        match &mut self.line {
            Line::Process(pipes) => {
                meanwhile.into_iter().for_each(Meanwhile::run);
                pipes.receive(&mut self.message)?;
            }
            Line::Guest(guest, asked) => guest.answer(*asked, &mut self.message, meanwhile)?,
        }
        Ok(&self.message)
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

    pub fn ask(&mut self, verb: Verb, payload: &[u8]) -> Result<&[u8]> {
        self.send(verb, payload);
        self.receive()
    }

    pub fn hang_up(&mut self) {
        self.process().into_iter().for_each(Pipes::hang_up);
    }
}
