use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use tallow_algorithms::{
    A2cSettings, Algorithm, DqnSettings, MunchausenSettings, PpoSettings, PqnSettings, ReinforceSettings, SacSettings,
    SacVSettings, Setup, Td3Settings, Tunable, XqcSettings,
};
use tallow_core::{Result, Spaces, check};
use tallow_runner::RunSettings;
use toml::Table;

use crate::settings::{apply, to_table};
use crate::{Job, LaunchSettings};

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
    schema: fn() -> serde_json::Value,
    /// From defaults and overrides to the algorithm's settings.
    pub(crate) resolve: fn(&Table, &Table) -> Result<Table>,
    pub(crate) build: Build,
}

/// From defaults and overrides to an agent.
type Build = fn(&Table, &Table, Setup) -> Result<Box<dyn Tunable>>;

/// Every setting of a run.
#[derive(JsonSchema)]
#[expect(dead_code, reason = "only its schema is used")]
struct Settings<A> {
    #[serde(flatten)]
    run: RunSettings,
    #[serde(flatten)]
    launch: LaunchSettings,
    #[serde(flatten)]
    algorithm: A,
}

const EITHER: &str = "discrete, continuous";
const ANY: &str = "discrete, continuous, mixed";

/// Every algorithm.
pub const ALGORITHMS: &[AlgorithmEntry] = &[
    AlgorithmEntry::of::<DqnSettings>("dqn", "discrete", "Deep Q-learning, with double, dueling and quantile forms"),
    AlgorithmEntry {
        defaults: |spaces| to_table(&MunchausenSettings::for_spaces(spaces).soft()),
        ..AlgorithmEntry::of::<MunchausenSettings>("soft-dqn", "discrete", "DQN with entropy-regularised targets")
    },
    AlgorithmEntry::of::<MunchausenSettings>("mdqn", "discrete", "Munchausen DQN"),
    AlgorithmEntry::of::<PqnSettings>(
        "pqn",
        "discrete",
        "Q(λ) on parallel environments, with no buffer or target network",
    ),
    AlgorithmEntry::of::<ReinforceSettings>("reinforce", ANY, "Monte Carlo policy gradient"),
    AlgorithmEntry::of::<A2cSettings>("a2c", ANY, "Advantage actor-critic"),
    AlgorithmEntry::of::<PpoSettings>("ppo", ANY, "Proximal policy optimisation"),
    AlgorithmEntry::of::<SacSettings>("sac", EITHER, "Soft actor-critic with a learned temperature"),
    AlgorithmEntry::of::<SacVSettings>("sac-v", EITHER, "Soft actor-critic with a value network"),
    AlgorithmEntry::of::<Td3Settings>("td3", "continuous", "Twin delayed DDPG"),
    AlgorithmEntry::of::<XqcSettings>("xqc", "continuous", "Soft actor-critic with normalised, distributional critics"),
];

impl AlgorithmEntry {
    const fn of<A: Algorithm<Agent: Tunable> + JsonSchema>(
        name: &'static str,
        actions: &'static str,
        description: &'static str,
    ) -> Self {
        Self {
            name,
            actions,
            description,
            defaults: |spaces| to_table(&A::for_spaces(spaces)),
            schema: || {
                let inlined = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
                inlined.into_generator().into_root_schema_for::<Settings<A>>().to_value()
            },
            resolve: |defaults, overrides| to_table(&apply::<A>(defaults, overrides)?),
            build: |defaults, overrides, setup| Ok(Box::new(apply::<A>(defaults, overrides)?.build(setup)?)),
        }
    }

    /// The algorithm with this name.
    pub fn named(name: &str) -> Result<&'static Self> {
        let unknown =
            || check::unknown("algorithm", name, ALGORITHMS.iter().map(|entry| entry.name).chain([Job::AUTO]));
        ALGORITHMS.iter().find(|entry| entry.name == name).ok_or_else(unknown)
    }

    /// The JSON Schema of every setting that its runs take, with each one's type and meaning.
    pub fn schema(&self) -> serde_json::Value {
        (self.schema)()
    }

    /// Each of its own settings, with its default for these spaces.
    pub fn defaults(&self, spaces: &Spaces) -> Result<Table> {
        (self.defaults)(spaces)
    }
}
