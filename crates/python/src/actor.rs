//! A policy as Python uses it: one from a file, or the one that a learner is training.

use std::sync::Mutex;

use pyo3::prelude::*;
use pyo3::types::PyBytes;
use serde_json::json;
use tallow::policy::Encoder;
use tallow::{EnvSpec, Evaluation, NetworkPolicy, Obs, Policy, PolicyFile, Rng, Seed, Spaces};
use tallow_core::{Role, bytemuck, check};

use crate::agent::Shared;
use crate::envs::Envs;
use crate::error::Result;
use crate::lock;
use crate::signals::Watched;

/// A pass over more bytes than this takes long enough to let other Python threads run meanwhile.
const LONG_PASS: usize = 1 << 14;

enum Source {
    File(Box<NetworkPolicy>),
    Learner(Shared),
}

struct Acting {
    source: Source,
    rng: Rng,
    floats: Vec<f32>,
    pixels: Vec<u8>,
    actions: Vec<f32>,
}

impl Source {
    fn with<R>(&mut self, work: impl FnOnce(&mut dyn Policy) -> R) -> R {
        match self {
            Self::File(policy) => work(&mut **policy),
            Self::Learner(shared) => work(shared.state().agent.policy()),
        }
    }
}

#[pyclass(frozen, module = "tallow._native")]
pub struct Actor {
    spaces: Spaces,
    /// It only finds masks.
    encoder: Encoder,
    acting: Mutex<Acting>,
}

impl Actor {
    pub fn of_learner(shared: Shared) -> Self {
        Self::new(Source::Learner(shared))
    }

    fn new(mut source: Source) -> Self {
        let (spaces, (floats, pixels, actions)) = (source.with(|policy| policy.spaces().clone()), Default::default());
        let acting = Mutex::new(Acting { source, rng: Seed(0).rng(), floats, pixels, actions });
        Self { encoder: Encoder::new(&spaces.obs, false), spaces, acting }
    }

    /// A copy that training no longer changes.
    fn snapshot(&self, py: Python<'_>) -> Result<Watched> {
        let copy = |policy: &mut dyn Policy| policy.reopen(&policy.to_bytes(&EnvSpec::default())?);
        Ok(Watched::new(lock(py, &self.acting).source.with(copy)?))
    }
}

#[pymethods]
impl Actor {
    /// The policy in a file, and the environment that it names.
    #[staticmethod]
    fn open(file: &[u8]) -> Result<(Self, String)> {
        let PolicyFile { policy, env, .. } = PolicyFile::parse(file)?;
        Ok((Self::new(Source::File(policy.into())), serde_json::to_string(&env)?))
    }

    #[getter]
    fn spaces(&self) -> Result<String> {
        Ok(serde_json::to_string(&self.spaces)?)
    }

    /// Each part of an observation and of an action in these `spaces`, with the form that the environment gives it.
    #[staticmethod]
    fn parts(spaces: &str) -> Result<String> {
        let Spaces { obs, action, presentation, .. } = serde_json::from_str(spaces)?;
        let list = |space: tallow::Space, forms: Vec<_>| {
            let describe = |(index, part): (usize, tallow_core::Part)| {
                let is_mask = part.role == Role::Mask;
                json!({"name": part.name, "is_mask": is_mask, "space": part.space, "form": forms.get(index)})
            };
            space.parts().into_iter().enumerate().map(describe).collect::<Vec<_>>()
        };
        Ok(json!([list(obs, presentation.obs), list(action, presentation.action)]).to_string())
    }

    fn seed(&self, py: Python<'_>, seed: u64) {
        lock(py, &self.acting).rng = Seed(seed).stream("predicting").rng();
    }

    /// The actions for `rows` of observations as a worker sends them, and the memory that follows.
    ///
    /// Unless they are `deterministic`, each is drawn from the policy or, with the chance `epsilon`, uniformly.
    fn act<'py>(
        &self,
        py: Python<'py>,
        rows: &[u8],
        deterministic: bool,
        epsilon: f64,
        memory: &[u8],
    ) -> Result<(Bound<'py, PyBytes>, Bound<'py, PyBytes>)> {
        let (widths, space) = (self.spaces.obs.widths(), &self.spaces.action);
        let Acting { source, rng, floats, pixels, actions } = &mut *lock(py, &self.acting);
        let each = rows.chunks_exact(4 * widths.floats + widths.pixels);
        check::length("the rest of the observations", each.remainder().len(), 0)?;
        actions.resize(each.len() * space.width(), 0.0);
        floats.clear();
        pixels.clear();
        for (own_floats, own_pixels) in each.map(|row| row.split_at(4 * widths.floats)) {
            floats.extend(own_floats.as_chunks().0.iter().map(|bytes| f32::from_ne_bytes(*bytes)));
            pixels.extend_from_slice(own_pixels);
        }
        let obs = Obs::new(floats, pixels);
        let mut act = || {
            source.with(|policy| {
                policy.set_memory(&bytemuck::pod_collect_to_vec(memory))?;
                if deterministic {
                    policy.act(obs, actions)?
                } else {
                    policy.sample(obs, rng, actions)?
                }
                Ok::<_, tallow::Error>(policy.memory())
            })
        };
        let memory = if rows.len() > LONG_PASS { py.detach(act)? } else { act()? };
        if !deterministic && epsilon > 0.0 {
            let rows = actions.chunks_exact_mut(space.width()).zip(self.encoder.masks(obs));
            rows.for_each(|(action, mask)| _ = rng.chance(epsilon).then(|| space.draw_legal(rng, mask, action)));
        }
        Ok((PyBytes::new(py, bytemuck::cast_slice(actions)), PyBytes::new(py, bytemuck::cast_slice(&memory))))
    }

    /// A policy file that names `env`.
    fn file(&self, py: Python<'_>, env: &str) -> Result<Vec<u8>> {
        let env = serde_json::from_str(env)?;
        Ok(lock(py, &self.acting).source.with(|policy| policy.to_bytes(&env))?)
    }

    fn onnx(&self, py: Python<'_>) -> Result<Vec<u8>> {
        let file = lock(py, &self.acting).source.with(|policy| policy.to_bytes(&EnvSpec::default()))?;
        Ok(PolicyFile::parse(&file)?.policy.to_onnx()?)
    }

    /// Plays the episodes that `tallow eval` does with this seed.
    fn evaluate(&self, py: Python<'_>, envs: &Envs, episodes: usize, seed: u64, stochastic: bool) -> Result<String> {
        let (mut policy, mut evaluation) =
            (self.snapshot(py)?, Evaluation::new(episodes, Seed(seed).stream("scoring")));
        evaluation.stochastic = stochastic;
        Ok(serde_json::to_string(&envs.lend(py, |env| evaluation.run(&mut policy, env))?)?)
    }

    fn film(&self, py: Python<'_>, envs: &Envs, seed: u64) -> Result<Vec<u8>> {
        let (mut policy, mut gif) = (self.snapshot(py)?, Vec::new());
        envs.lend(py, |env| tallow_cli::film(&mut policy, env, Seed(seed).stream("scoring"), &mut gif))?;
        Ok(gif)
    }
}
