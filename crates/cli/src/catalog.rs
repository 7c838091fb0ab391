use tallow_algorithms::{
    A2cSettings, Algorithm, DqnSettings, MunchausenSettings, PpoSettings, ReinforceSettings, SacSettings, SacVSettings,
    Setup, Td3Settings,
};
use tallow_core::{Result, Spaces, VecEnv, check};
use tallow_runner::{RunSettings, Trainer};
use toml::Table;

use crate::settings::{apply, to_table};

/// An algorithm that the program knows.
#[derive(Debug)]
pub struct AlgorithmEntry {
    /// Its name on the command line.
    pub name: &'static str,
    /// The action spaces that it handles.
    pub actions: &'static str,
    /// What it is.
    pub description: &'static str,
    defaults: fn(&Spaces) -> Result<Table>,
    pub(crate) assemble: Assemble,
}

/// From defaults and overrides to a trainer, and the algorithm's resolved settings.
type Assemble = fn(&Table, &Table, Setup, Box<dyn VecEnv>, RunSettings) -> Result<(Trainer, Table)>;

const EITHER: &str = "discrete, continuous";

/// Every algorithm.
pub const ALGORITHMS: &[AlgorithmEntry] = &[
    AlgorithmEntry::of::<DqnSettings>("dqn", "discrete", "Deep Q-learning, with double and dueling forms"),
    AlgorithmEntry {
        defaults: |spaces| to_table(&MunchausenSettings::for_spaces(spaces).soft()),
        ..AlgorithmEntry::of::<MunchausenSettings>("soft-dqn", "discrete", "DQN with entropy-regularised targets")
    },
    AlgorithmEntry::of::<MunchausenSettings>("mdqn", "discrete", "Munchausen DQN"),
    AlgorithmEntry::of::<ReinforceSettings>("reinforce", EITHER, "Monte Carlo policy gradient"),
    AlgorithmEntry::of::<A2cSettings>("a2c", EITHER, "Advantage actor-critic"),
    AlgorithmEntry::of::<PpoSettings>("ppo", EITHER, "Proximal policy optimisation"),
    AlgorithmEntry::of::<SacSettings>("sac", EITHER, "Soft actor-critic with a learned temperature"),
    AlgorithmEntry::of::<SacVSettings>("sac-v", EITHER, "Soft actor-critic with a value network"),
    AlgorithmEntry::of::<Td3Settings>("td3", "continuous", "Twin delayed DDPG"),
];

impl AlgorithmEntry {
    const fn of<A: Algorithm>(name: &'static str, actions: &'static str, description: &'static str) -> Self {
        Self {
            name,
            actions,
            description,
            defaults: |spaces| to_table(&A::for_spaces(spaces)),
            assemble: |defaults, overrides, setup, env, run| {
                let settings: A = apply(defaults, overrides)?;
                Ok((Trainer::new(env, settings.build(setup)?, run)?, to_table(&settings)?))
            },
        }
    }

    /// The algorithm with this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        let unknown = || check::unknown("algorithm", name, ALGORITHMS.iter().map(|entry| entry.name));
        ALGORITHMS.iter().find(|entry| entry.name == name).ok_or_else(unknown)
    }

    /// Each of its own settings, with its default for these spaces.
    pub fn defaults(&self, spaces: &Spaces) -> Result<Table> {
        (self.defaults)(spaces)
    }
}
