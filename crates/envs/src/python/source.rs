//! Where copies of a Python environment come from.

use serde::Deserialize;
use tallow_core::serde_json::{self, json};
use tallow_core::{EnvSpec, Error, Result, Spaces};

use super::pipes::Pipes;
use super::process::{HOST, interpreter};
use super::worker::{Line, Verb, Worker};

/// What a worker says of its environments.
#[derive(PartialEq, Deserialize)]
pub struct Description {
    pub spaces: Spaces,
    /// Whether a message holds one frame, which is stacked here, or else a whole observation.
    #[serde(default)]
    pub sends_newest_frame: bool,
    /// Whether a lane saves its whole state, or else only how its episode began.
    #[serde(default)]
    pub saves_state: bool,
    pub episode_limit: Option<u64>,
    #[serde(default)]
    pub notices: Vec<String>,
}

/// An environment's name and arguments, and workers that are ready to make it.
pub struct Source {
    pub spec: EnvSpec,
    /// What a policy file names, whose arguments apply if it is the same environment.
    pub stored: Option<EnvSpec>,
    /// A pickled function that makes a lane, in hexadecimal, which stands in for the name.
    pub factory: Option<String>,
    /// Workers that hold no environment, and whether each has yet to answer that it has loaded.
    spares: Vec<(Worker, bool)>,
}

impl Source {
    pub fn new(spec: &EnvSpec) -> Self {
        Self { spec: spec.clone(), stored: None, factory: None, spares: Vec::new() }
    }

    pub fn without_workers(&self) -> Self {
        Self { stored: self.stored.clone(), factory: self.factory.clone(), ..Self::new(&self.spec) }
    }

    /// Starts workers side by side, until `count` are spare.
    pub fn start_workers(&mut self, count: usize) -> Result<()> {
        while self.spares.len() < count {
            // Only the interpreter that pickled a factory is sure to be able to run it.
            let interpreter = HOST.get().filter(|_| self.factory.is_some()).cloned().unwrap_or_else(interpreter);
            self.spares
                .insert(0, (Worker::new(Line::Process(Pipes::spawn(interpreter, &self.spec.name)?.into())), true));
        }
        Ok(())
    }

    pub fn worker(&mut self) -> Result<Worker> {
        self.start_workers(1)?;
        let (mut worker, is_loading) = self.spares.remove(self.spares.len() - 1);
        if is_loading {
            worker.receive()?;
        }
        Ok(worker)
    }

    /// Takes back a worker whose environments have been closed.
    pub fn give_back(&mut self, mut worker: Worker) {
        worker.process().into_iter().for_each(|process| process.lanes = 0);
        self.spares.push((worker, false));
    }

    /// Asks for `lanes` more copies. [`describe`] takes the answer.
    pub fn request(&self, worker: &mut Worker, lanes: usize) {
        worker.process().into_iter().for_each(|process| process.lanes += lanes);
        worker.send_json(
            Verb::Make,
            &json!({"env": self.spec, "stored": self.stored, "factory": self.factory, "lanes": lanes}),
        );
    }
}

pub fn describe(worker: &mut Worker) -> Result<Description> {
    let description: Description = serde_json::from_slice(worker.receive()?).map_err(Error::other)?;
    description.spaces.validate().map(|()| description)
}
