use bytesize::ByteSize;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tallow_core::{Agent, Error, Seed, Space, Spaces, VecEnv, check};
use tallow_models::{Activation, Architecture, Backend, Init, Layer, Modules, Network, Result, Stem};

/// A policy file keeps each value's statistics in its header, which safetensors limits to 100 MB.
const MAX_NORMALIZED_VALUES: usize = 1 << 20;

/// An algorithm's settings, from which its agent is built.
///
/// Start from [`for_spaces`](Self::for_spaces), and change fields. Deserialising needs every key, and takes a
/// missing optional one as `None`; `tallow_cli::Job` layers partial settings over defaults.
pub trait Algorithm: Serialize + DeserializeOwned + Default {
    /// The agent.
    type Agent: Agent;

    /// The defaults for these spaces. They differ from [`Default`] only in the network for images.
    fn for_spaces(spaces: &Spaces) -> Self;

    /// Checks the settings, and that they fit the spaces and the machine's memory, then makes the agent.
    fn build(&self, setup: Setup) -> Result<Self::Agent>;
}

/// The shape of an algorithm's networks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct NetworkSettings {
    /// The widths of the hidden dense layers.
    pub net_arch: Vec<usize>,
    /// The function after each hidden dense layer: `relu` or `tanh`.
    pub activation: Activation,
    /// The convolutions that read an image: `auto`, `atari`, `small`, `grid` or `flat`.
    pub stem: Stem,
    /// Standardise each value or pixel of the observations, and divide rewards by the deviation of the discounted return.
    pub normalize: bool,
}

impl NetworkSettings {
    /// Hidden layers of these widths, without normalisation.
    pub fn new(net_arch: &[usize], activation: Activation) -> Self {
        Self { net_arch: net_arch.to_vec(), activation, stem: Stem::Auto, normalize: false }
    }

    /// For an image, switches to the one dense layer that usually follows its convolutions, and says so.
    pub fn adapt_to_images(&mut self, spaces: &Spaces) -> bool {
        let width = match self.stem.resolve(&spaces.obs) {
            Stem::Atari | Stem::Small => 512,
            Stem::Grid => 128,
            _ => return false,
        };
        (self.net_arch, self.activation) = (vec![width], Activation::Relu);
        true
    }

    /// The stem, a side input of `side_inputs` values, and for each head a branch with its name and outputs.
    pub fn architecture(&self, obs: &Space, side_inputs: usize, heads: &[(&str, usize)]) -> Result<Architecture> {
        let stem = Architecture::with_stem(obs, self.stem)?.side_input(side_inputs);
        Ok(heads
            .iter()
            .fold(stem, |network, &(name, outputs)| network.branch(name, &self.net_arch, self.activation, outputs)))
    }
}

/// What an agent is built for, and with.
#[derive(Debug)]
pub struct Setup {
    /// The environment's spaces.
    pub spaces: Spaces,
    /// The number of environments that are stepped together.
    pub lanes: usize,
    /// The root of the streams for weights, exploration and sampling.
    pub seed: Seed,
    /// Where the networks run; the CPU by default.
    pub backend: Backend,
    /// The user's own modules, in place of built-in chains.
    pub modules: Modules,
    /// The name of each network's first branch.
    networks: Vec<String>,
    chains: Vec<String>,
    batch_rows: usize,
    /// Whether pixels become floats, which take more memory.
    normalizes: bool,
    reserved_bytes: f64,
}

impl Setup {
    /// For training on `env`, on the CPU. Give the run's settings the same seed, for the environments.
    pub fn new(env: &impl VecEnv, seed: u64) -> Self {
        Self::for_spaces(env.spaces(), env.lanes(), seed)
    }

    /// For training on `lanes` environments with these spaces, on the CPU.
    pub fn for_spaces(spaces: &Spaces, lanes: usize, seed: u64) -> Self {
        let (backend, modules, networks, chains) = Default::default();
        Self {
            spaces: spaces.clone(),
            lanes,
            seed: Seed(seed),
            backend,
            modules,
            networks,
            chains,
            batch_rows: lanes,
            normalizes: false,
            reserved_bytes: 0.0,
        }
    }

    /// Runs the networks on `backend`.
    pub fn with_backend(self, backend: Backend) -> Self {
        Self { backend, ..self }
    }

    /// Uses these modules in place of the chains that they name.
    pub fn with_modules(self, modules: Modules) -> Self {
        Self { modules, ..self }
    }

    /// Builds a network. Its weights depend only on the seed and on its chains' names, so its first branch needs a new name.
    pub fn network(&mut self, architecture: Architecture, init: &Init) -> Result<Network> {
        let sum = |size: fn(&Layer) -> usize| architecture.layers().map(|layer| size(layer) as f64).sum::<f64>();
        // Weights come with a gradient, two moments, a target and saved copies; outputs with gradients and spares.
        let bytes = 4.0 * (8.0 * sum(Layer::parameters) + 3.0 * self.batch_rows as f64 * sum(Layer::outputs));
        self.reserve("`net_arch` and the batch size", bytes)?;
        let name = architecture.branches.first().map_or("", |branch| &branch.name);
        if self.networks.iter().any(|taken| taken == name) {
            return Err(Error::Setting(format!("two networks named `{name}` would start equal; number them")).into());
        }
        self.networks.push(name.into());
        let seed = self.seed.stream("weights").stream(name);
        let network = Network::with_modules(architecture, init, seed, &self.backend, &self.modules)?;
        self.chains.extend(network.chains().map(|chain| Modules::key(chain).to_string()));
        Ok(network)
    }

    /// Refuses continuous actions, which `algorithm` cannot handle.
    pub fn require_discrete(&self, algorithm: &str) -> Result<()> {
        self.require_actions(algorithm, true)
    }

    /// Refuses discrete actions, which `algorithm` cannot handle.
    pub fn require_continuous(&self, algorithm: &str) -> Result<()> {
        self.require_actions(algorithm, false)
    }

    fn require_actions(&self, algorithm: &str, discrete: bool) -> Result<()> {
        if self.spaces.action.choices().is_some() == discrete {
            return Ok(());
        }
        let (needed, others) =
            if discrete { ("discrete", "sac, td3 or ppo") } else { ("continuous", "dqn, ppo or sac") };
        Err(Error::Setting(format!(
            "{algorithm} needs {needed} actions, but these are {}; try {others}",
            self.spaces.action
        ))
        .into())
    }

    /// Notes whether observations are standardised, and refuses statistics that a policy file could not hold.
    pub(crate) fn plan_normalizer(&mut self, normalize: bool) -> Result<()> {
        self.normalizes = normalize;
        let fits = !normalize || self.spaces.obs.width() <= MAX_NORMALIZED_VALUES;
        let expected = format_args!("false for observations of over {MAX_NORMALIZED_VALUES} values");
        Ok(check::require("normalize", normalize, fits, expected)?)
    }

    /// Notes that networks will see `rows` observations at once, as `cause` decides.
    pub(crate) fn reserve_batch(&mut self, cause: &str, rows: usize) -> Result<()> {
        self.batch_rows = self.batch_rows.max(rows);
        let value_bytes = if matches!(self.spaces.obs, Space::Pixels(_)) && !self.normalizes { 1.0 } else { 4.0 };
        self.reserve(cause, 4.0 * rows as f64 * (value_bytes * self.spaces.obs.units() as f64 + 16.0))
    }

    /// Adds to the estimate of the run's memory, and refuses a total that the machine cannot hold.
    pub(crate) fn reserve(&mut self, cause: &str, bytes: f64) -> Result<()> {
        self.reserved_bytes += bytes;
        // On a platform that sysinfo does not know, nothing is refused.
        let limit = sysinfo::System::new().map_or(u64::MAX, |mut system| {
            system.refresh_memory();
            system.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory).min(system.total_memory())
        });
        if self.reserved_bytes <= limit as f64 {
            return Ok(());
        }
        let [needed, limit] = [self.reserved_bytes as u64, limit].map(ByteSize);
        Err(Error::Setting(format!(
            "this run needs about {needed} of memory, but the machine has {limit}; reduce {cause}"
        ))
        .into())
    }

    /// Refuses a module that replaced nothing. An agent calls this once it has built its networks.
    pub fn check_modules(&self) -> Result<()> {
        match self.modules.names().find(|name| !self.chains.iter().any(|chain| chain == name)) {
            Some(name) => Err(check::unknown("module", name, self.chains.iter().map(String::as_str)).into()),
            None => Ok(()),
        }
    }
}
