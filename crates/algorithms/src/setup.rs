use tallow_core::{Auto, Error, Seed, Spaces, VecEnv, check};
use tallow_models::{Architecture, Backend, Encoder, Init, Modules, Network, Result, Weights};
use tallow_replay::NStepQueue;

use crate::NetworkSettings;
use crate::memory::Memory;

/// What an agent is built for, and with.
#[derive(Debug)]
pub struct Setup {
    /// The environment's spaces. A learner gets them with observations as its networks see them: stacked, if at all.
    pub spaces: Spaces,
    /// The spaces as the environment has them, if that differs.
    unstacked: Option<Spaces>,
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
    /// Weights to start from, until a network takes them.
    weights: Vec<Weights>,
    pub(crate) memory: Memory,
    /// The frames that a step adds to a buffer of images.
    pub(crate) new_frames: f64,
    /// The most steps that a buffer is expected to hold, if that may be fewer than it can.
    #[doc(hidden)]
    pub buffered_steps: usize,
}

impl Setup {
    /// For training on `env`, on the CPU. Give the run's settings the same seed, for the environments.
    pub fn new(env: &impl VecEnv, seed: u64) -> Self {
        Self::for_spaces(env.spaces(), env.lanes(), seed)
    }

    /// For training on `lanes` environments with these spaces, on the CPU.
    pub fn for_spaces(spaces: &Spaces, lanes: usize, seed: u64) -> Self {
        let (backend, modules, networks, chains, weights) = Default::default();
        let memory = Memory::new(&spaces.obs, lanes);
        Self {
            spaces: spaces.clone(),
            unstacked: None,
            lanes,
            seed: Seed(seed),
            backend,
            modules,
            networks,
            chains,
            weights,
            memory,
            new_frames: 1.0,
            buffered_steps: usize::MAX,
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

    /// Plays `env` at random for a moment, to find how much room its images need in a buffer.
    ///
    /// Otherwise each step is taken to add one frame, as it does to a stack of consecutive ones.
    pub fn measure_images(&mut self, env: &mut dyn VecEnv) -> Result<()> {
        const STEPS: usize = 200;
        let (lanes, space, mut rng) = (env.lanes(), &self.spaces.action, self.seed.stream("measuring").rng());
        let (mut queue, mut actions) =
            (NStepQueue::new(&self.spaces, lanes, 1, 1.0)?, vec![0.0; lanes * space.width()]);
        let (rounds, encoder) = ((STEPS / lanes).max(2), Encoder::new(&self.spaces.obs, false));
        env.reset(self.seed.stream("measuring"))?;
        let mut play = |rounds| {
            for _ in 0..rounds {
                let masks: Vec<_> = encoder.masks(env.obs()).flatten().copied().collect();
                space.draw_legal(&mut rng, &masks, &mut actions);
                space.scale_from_unit(&mut actions);
                queue.push(&env.step(&actions)?)?;
            }
            Ok::<_, Error>(queue.frames())
        };
        let (first, last) = (play(1)?, play(rounds)?);
        self.new_frames = (last - first) / (rounds * lanes) as f64;
        Ok(())
    }

    /// Checks the spaces, and turns them into what networks with these settings see.
    pub(crate) fn plan_input(&mut self, network: &NetworkSettings) -> Result<()> {
        self.spaces.validate()?;
        if network.frame_stack != 1 {
            let stacked = self.spaces.stacked(network.frame_stack)?;
            self.unstacked = Some(std::mem::replace(&mut self.spaces, stacked));
            // A frame of a stack is a whole observation.
            self.new_frames = 1.0;
        }
        self.memory.plan_input(network.frame_stack, network.normalize == Auto::Fixed(true));
        Ok(())
    }

    pub(crate) fn env_spaces(&self) -> &Spaces {
        self.unstacked.as_ref().unwrap_or(&self.spaces)
    }

    /// Starts the network whose first branch has the same name from these `weights`, such as a policy's.
    pub fn with_weights(mut self, weights: Weights) -> Self {
        self.weights.push(weights);
        self
    }

    /// Builds a network. Its weights depend only on the seed and on its chains' names, so its first branch needs a new name.
    pub fn network(&mut self, architecture: Architecture, init: &Init) -> Result<Network> {
        self.memory.reserve_network(&architecture)?;
        let name = architecture.name();
        if self.networks.iter().any(|taken| taken == name) {
            return Err(Error::Setting(format!("two networks named `{name}` would start equal; number them")).into());
        }
        self.networks.push(name.into());
        let seed = self.seed.stream("weights").stream(name);
        let given = self.weights.iter().position(|weights| weights.architecture.name() == name);
        let network = Network::with_modules(architecture, init, seed, &self.backend, &self.modules)?;
        given.map_or(Ok(()), |index| network.set_weights(&self.weights.remove(index)))?;
        self.chains.extend(network.chains().map(|chain| Modules::key(chain).to_string()));
        Ok(network)
    }

    /// Refuses actions with any continuous part, which `algorithm` cannot handle.
    pub fn require_discrete(&self, algorithm: &str) -> Result<()> {
        self.require_actions(algorithm, "discrete actions", self.spaces.action.is_discrete())
    }

    /// Refuses actions with any discrete part, which `algorithm` cannot handle.
    pub fn require_continuous(&self, algorithm: &str) -> Result<()> {
        self.require_actions(algorithm, "continuous actions", self.spaces.action.is_continuous())
    }

    /// Refuses actions with both discrete and continuous parts, which `algorithm` cannot handle.
    pub fn require_unmixed(&self, algorithm: &str) -> Result<()> {
        let action = &self.spaces.action;
        self.require_actions(algorithm, "actions of one kind", action.is_discrete() || action.is_continuous())
    }

    fn require_actions(&self, algorithm: &str, needed: &str, fits: bool) -> Result<()> {
        let action = &self.spaces.action;
        let others = match (action.is_discrete(), action.is_continuous()) {
            _ if fits => return Ok(()),
            (true, _) => "dqn, ppo or sac",
            (_, true) => "sac, td3 or ppo",
            _ => "ppo, a2c or reinforce",
        };
        Err(Error::Setting(format!("{algorithm} needs {needed}, but these are {action}; try {others}")).into())
    }

    /// Refuses a module that replaced nothing, and weights that no network took. An agent calls this once it is built.
    pub fn check_modules(&self) -> Result<()> {
        if let Some(weights) = self.weights.first() {
            let (name, own) = (weights.architecture.name(), self.networks.join(", "));
            return Err(
                Error::Setting(format!("the given weights are for {name:?}, but the networks here are {own}")).into()
            );
        }
        match self.modules.names().find(|name| !self.chains.iter().any(|chain| chain == name)) {
            Some(name) => Err(check::unknown("module", name, self.chains.iter().map(String::as_str)).into()),
            None => Ok(()),
        }
    }
}
