use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tallow_core::{Auto, Error, Result, check};
use tallow_envs::Copies;
use tallow_models::candle_core::Device;
use tallow_models::candle_core::utils::{cuda_is_available, metal_is_available};
use tallow_models::{Backend, Pool};

/// What a run executes on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct LaunchSettings {
    /// Environments that are stepped together.
    pub n_envs: usize,
    /// The most threads, and Python workers, to use; `auto` is one for each core. Results do not depend on it.
    pub threads: Auto<usize>,
    /// Where networks run: `cpu`, `cuda` or `metal`.
    pub device: DeviceKind,
    /// On CUDA, replay updates as captured graphs.
    pub cuda_graphs: bool,
    /// Whether copies of a `gym:` environment can be `shared` in a process, need `separate` ones, or must be `single`; `auto` tries them.
    pub env_copies: Copies,
    /// The seed of whatever a `gym:` environment draws while it is constructed; `auto` is the run's.
    pub env_seed: Auto<u64>,
    /// Let Tallow adapt a `gym:` environment: seed all its generators, and take over its normalising wrappers.
    pub adapt_env: bool,
}

impl Default for LaunchSettings {
    fn default() -> Self {
        Self {
            n_envs: 1,
            threads: Auto::Auto,
            device: DeviceKind::Cpu,
            cuda_graphs: false,
            env_copies: Copies::Auto,
            env_seed: Auto::Auto,
            adapt_env: true,
        }
    }
}

impl LaunchSettings {
    /// The most threads.
    pub(crate) const MAX_THREADS: usize = 1_024;

    /// Opens the device.
    pub fn backend(&self) -> Result<Backend> {
        self.device.open(self.cuda_graphs)
    }

    /// The number of threads, for a run that has these `cores` or else all.
    pub(crate) fn thread_count(&self, cores: Option<usize>) -> Result<usize> {
        self.threads.fixed().map_or(Ok(()), |threads| check::count("threads", threads, Self::MAX_THREADS))?;
        Ok(self.threads.fixed().or(cores).unwrap_or_else(Pool::cores))
    }
}

/// A kind of device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum DeviceKind {
    /// The CPU, with fused kernels.
    Cpu,
    /// The first NVIDIA GPU.
    Cuda,
    /// The first Apple GPU.
    Metal,
}

impl DeviceKind {
    /// Opens the device. One that is missing is an error, never a fall-back to the CPU.
    pub fn backend(self) -> Result<Backend> {
        self.open(LaunchSettings::default().cuda_graphs)
    }

    fn open(self, graphs: bool) -> Result<Backend> {
        let (name, is_compiled, opened) = match self {
            Self::Cpu => return Ok(Backend::cpu()),
            Self::Cuda => ("cuda", cuda_is_available(), Backend::cuda(0, graphs)),
            Self::Metal => ("metal", metal_is_available(), Device::new_metal(0).map(Backend::new).map_err(Into::into)),
        };
        if !is_compiled {
            return Err(Error::Setting(format!("this build has no {name} support; build it with `--features {name}`")));
        }
        opened.map_err(|cause| Error::other(format!("cannot open the {name} device: {cause}")))
    }
}
