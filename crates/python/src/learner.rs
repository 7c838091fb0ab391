//! An agent as Python uses it.

use std::collections::BTreeMap;
use std::io::Cursor;

use pyo3::prelude::*;
use tallow::algorithms::{Parameters, Share, Tunable};
use tallow::policy::Array;
use tallow::runner::checkpoint;
use tallow::{Error, Metrics, PolicyFile};
use tallow_core::bytemuck;

use crate::actor::Actor;
use crate::agent::Shared;
use crate::error::Result;

/// Each array's shape and bytes, by its group and its name.
pub type Arrays = BTreeMap<String, BTreeMap<String, (Vec<usize>, Vec<u8>)>>;
/// A finished episode's lane, return and length, and what the environment said of it.
type Finished = (usize, f64, u64, BTreeMap<String, f64>);

#[pyclass(frozen, module = "tallow._native")]
pub struct Learner {
    pub shared: Shared,
    /// Every setting that it was built with.
    #[pyo3(get)]
    pub settings: String,
}

pub fn packed(parameters: Parameters) -> Arrays {
    let bytes = |(name, array): (_, Array)| (name, (array.shape, bytemuck::cast_slice(&array.values).into()));
    parameters.into_iter().map(|(group, arrays)| (group, arrays.into_iter().map(bytes).collect())).collect()
}

fn share(name: &str) -> Result<Share> {
    match name {
        "learned" => Ok(Share::Learned),
        "lanes" => Ok(Share::Lanes),
        "buffer" => Ok(Share::Buffer),
        _ => Err(Error::Input(format!("an agent has no share named {name:?}")).into()),
    }
}

fn save(agent: &mut dyn Tunable, share: Share) -> tallow::Result<Vec<u8>> {
    let mut file = Vec::new();
    checkpoint::write_to(&mut file, |archive| agent.persist_share(share, archive)).map(|()| file)
}

fn restore(agent: &mut dyn Tunable, share: Share, file: &[u8]) -> tallow::Result<()> {
    checkpoint::read_from(Cursor::new(file), |archive| agent.persist_share(share, archive))
}

#[pymethods]
impl Learner {
    #[new]
    fn new(py: Python<'_>, config: &str, spaces: &str) -> Result<Self> {
        let (job, spaces) = (crate::job(config)?, serde_json::from_str(spaces)?);
        let (agent, settings) = py.detach(|| job.build_agent(&spaces))?;
        Ok(Self { shared: Shared::new(agent, true), settings: serde_json::to_string(&settings)? })
    }

    /// Trades agents with `other`. Each keeps its counts, and whoever holds it.
    fn swap(&self, other: &Self) {
        self.shared.state().swap(&mut other.shared.state());
    }

    fn actor(&self) -> Actor {
        Actor::of_learner(self.shared.clone())
    }

    #[getter]
    fn env_steps(&self) -> u64 {
        self.shared.state().progress.env_steps
    }

    /// The steps before the latest, the steps so far and the steps that are planned; and whether an update is owed.
    #[getter]
    fn progress(&self) -> (u64, u64, u64, bool) {
        let state = self.shared.state();
        (state.progress.previous_steps, state.progress.env_steps, state.progress.total_steps, state.owes_update)
    }

    #[setter]
    fn set_progress(&self, counts: (u64, u64, u64, bool)) {
        let state = &mut *self.shared.state();
        (state.progress.previous_steps, state.progress.env_steps, state.progress.total_steps, state.owes_update) =
            counts;
    }

    #[getter]
    fn updates(&self) -> u64 {
        self.shared.state().agent.updates()
    }

    #[getter]
    fn exploration_rate(&self) -> f64 {
        let state = self.shared.state();
        if state.progress.env_steps == 0 { 0.0 } else { state.agent.exploration_rate(state.progress) }
    }

    /// The number of transitions in the buffer, and about how many bytes they take.
    #[getter]
    fn buffer_size(&self) -> (usize, f64) {
        self.shared.state().agent.buffer_size()
    }

    /// The latest step's actions.
    fn actions(&self) -> Vec<u8> {
        bytemuck::cast_slice(&self.shared.state().actions).into()
    }

    /// The episodes that it finished.
    fn finished(&self) -> Vec<Finished> {
        let numbers = |report: &Metrics| report.iter().map(|(key, value)| (key.into(), value)).collect();
        let state = self.shared.state();
        state.finished.iter().map(|(end, report)| (end.lane, end.total_reward, end.length, numbers(report))).collect()
    }

    /// Does the update that is owed, if any.
    fn update(&self, py: Python<'_>) -> Result<()> {
        Ok(self.shared.state().settle(py)?)
    }

    fn adjust(&self, key: &str, value: f64) -> bool {
        self.shared.state().agent.adjust(key, value)
    }

    /// Takes the scalars that updates have logged.
    fn report(&self) -> Vec<(String, f64)> {
        let mut row = Metrics::default();
        self.shared.state().agent.report(&mut row);
        row.iter().map(|(tag, value)| (tag.into(), value)).collect()
    }

    fn parameters(&self) -> Result<Arrays> {
        Ok(packed(self.shared.state().agent.parameters()?))
    }

    fn set_parameters(&self, given: Arrays) -> Result<()> {
        let array = |(name, (shape, bytes)): (_, (_, Vec<u8>))| {
            (name, Array { shape, values: bytemuck::pod_collect_to_vec(&bytes) })
        };
        let groups = given.into_iter().map(|(group, arrays)| (group, arrays.into_iter().map(array).collect()));
        Ok(self.shared.state().agent.set_parameters(&groups.collect::<Parameters>())?)
    }

    /// Takes on the weights and the normaliser in a policy file.
    fn adopt(&self, file: &[u8]) -> Result<()> {
        Ok(self.shared.state().agent.start_from(&PolicyFile::parse(file)?.policy.into())?)
    }

    /// Clones the demonstrations in an `.npz` file, and says how that went.
    fn pretrain(&self, py: Python<'_>, npz: &[u8]) -> Result<String> {
        let demonstrations = tallow::read_demonstrations(Cursor::new(npz), &self.shared.spaces)?;
        let agent = &mut self.shared.state().agent;
        Ok(py.detach(|| agent.pretrain(&demonstrations))?.to_string())
    }

    fn save(&self, name: &str) -> Result<Vec<u8>> {
        Ok(save(&mut *self.shared.state().agent, share(name)?)?)
    }

    /// After an error, the lanes' share and the buffer are as they were. What has been learned is then of no use.
    fn restore(&self, name: &str, file: &[u8]) -> Result<()> {
        let (agent, share) = (&mut *self.shared.state().agent, share(name)?);
        if share == Share::Learned {
            return Ok(restore(agent, share, file)?);
        }
        let before = save(agent, share)?;
        Ok(restore(agent, share, file).or_else(|cause| restore(agent, share, &before).and(Err(cause)))?)
    }
}
