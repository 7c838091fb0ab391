use anyhow::Result;
use serde::Deserialize;
use toml::Table;

use crate::measure::Measurement;
use crate::peers::Peer;
use crate::{acting, replay, stepping, training, updating};

/// One entry of `workloads.toml`.
#[derive(Deserialize)]
pub struct Workload {
    #[serde(flatten)]
    pub kind: Kind,
    #[serde(default)]
    pub settings: Table,
    #[serde(default)]
    pub peers: Vec<String>,
    pub stand_in: Option<StandIn>,
    pub target: Option<f64>,
    #[serde(default)]
    pub on_request: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Train(training::Training),
    Update(updating::Updating),
    Act(acting::Acting),
    Step(stepping::Stepping),
    Replay(replay::Vectors),
    Frames(replay::Frames),
    /// Work for the Python package, which the peers' script does.
    Python(serde::de::IgnoredAny),
}

/// The peer's rate on another workload, times a factor.
#[derive(Deserialize)]
pub struct StandIn {
    pub workload: String,
    pub factor: f64,
}

pub fn all() -> Result<Vec<(String, Workload)>> {
    let table: Table = include_str!("../workloads.toml").parse()?;
    table.into_iter().map(|(name, workload)| Ok((name, workload.try_into()?))).collect()
}

impl Workload {
    pub fn needs_python(&self) -> bool {
        let (Kind::Train(training::Training { env, .. }) | Kind::Step(stepping::Stepping { env, .. })) = &self.kind
        else {
            return matches!(self.kind, Kind::Python(_));
        };
        tallow_envs::PythonEnv::handles(env)
    }

    /// Slow extra figures are taken only `with_notes`.
    pub fn measure(&self, name: &str, device: &str, with_notes: bool) -> Result<Measurement> {
        match &self.kind {
            Kind::Train(training) => training.measure(&self.settings, device),
            Kind::Update(updating) => updating.measure(&self.settings, device, with_notes),
            Kind::Act(acting) => acting.measure(&self.settings),
            Kind::Step(stepping) => stepping.measure(),
            Kind::Replay(vectors) => vectors.measure(with_notes),
            Kind::Frames(frames) => frames.measure(),
            Kind::Python(_) => {
                let rate = Peer::new("tallow", tallow::Pool::cores()).rate(name, device)?;
                Ok(Measurement { rate, ..Measurement::default() })
            }
        }
    }
}
