//! What a run starts from, and the settings that keep its first updates from wrecking that.

use std::path::Path;

use tallow_algorithms::Start;
use tallow_core::{Error, InFile, Result, Schedule, Spaces};
use tallow_policy::PolicyFile;
use tallow_runner::{RunFolder, checkpoint};
use tallow_sb3::SavedModel;
use toml::{Table, Value, toml};

use crate::{AlgorithmEntry, Job, shape};

/// The settings that the critics of a run's folder depend on, beyond those that its policy shows.
const OF_CRITICS: [&str; 4] = ["critic_net_arch", "atoms", "value_bound", "gamma"];
/// Those that shape an agent's networks.
const OF_NETWORKS: [&str; 4] = ["net_arch", "features_dim", "shared_trunk", "shared_stem"];
/// Where a learned temperature starts if none is known: low, as a policy that works is to be kept.
const TEMPERATURE: f64 = 0.02;
const TETHER: u32 = 50_000;

/// The file or folder that a job names in `from`.
pub(crate) struct Origin {
    /// The algorithm that has trained it, as far as that shows.
    pub algorithm: &'static str,
    pub start: Start,
    /// Those with which an agent can take it on.
    pub settings: Table,
    /// Whether they include all its hyperparameters, and so take the place of a preset.
    pub is_tuned: bool,
    pub notices: Vec<String>,
}

impl Job {
    /// The job, with a `gym:` environment left unadapted if that of its origin was, as that decides its spaces.
    pub(crate) fn adapted_as_its_origin(&self) -> Self {
        let file =
            self.from.as_ref().map(|path| if path.is_dir() { path.join(RunFolder::POLICY) } else { path.clone() });
        // What is wrong with a file shows when it is opened in earnest.
        let earlier = file.and_then(|file| PolicyFile::open_with(file, &self.modules).ok());
        let mut job = self.clone();
        if earlier.is_some_and(|file| file.env.name.starts_with("gym:") && !file.env.adapt) {
            job.settings.entry("adapt_env").or_insert(false.into());
        }
        job
    }
}

impl Origin {
    pub fn open(job: &Job, spaces: &Spaces) -> Result<Option<Self>> {
        let model = job.from.as_deref().filter(|path| SavedModel::is_at(path));
        if job.vecnormalize.is_some() && model.is_none() {
            return Err(Error::Setting("`vecnormalize` needs `from` to be a model of Stable-Baselines3's".into()));
        }
        let Some(path) = &job.from else { return Ok(None) };
        let mut origin = match model {
            Some(path) => Self::of_model(path, job, spaces)?,
            None if path.is_dir() => Self::of_folder(path, job)?,
            None => Self::of_policy(path, job)?,
        };
        spaces.admit(origin.spaces()).in_file(path)?;
        origin.start.policy.encoder.settle(Start::SETTLED);
        Ok(Some(origin))
    }

    fn spaces(&self) -> &Spaces {
        tallow_core::Policy::spaces(&self.start.policy)
    }

    fn of_policy(path: &Path, job: &Job) -> Result<Self> {
        let policy = PolicyFile::open_with(path, &job.modules)?.policy;
        let (algorithm, settings) = (shape::algorithm(&policy), shape::settings(&policy));
        Ok(Self { algorithm, start: policy.into(), settings, is_tuned: false, notices: Vec::new() })
    }

    fn of_folder(folder: &Path, job: &Job) -> Result<Self> {
        let earlier = Job::of_run(folder)?.going_on_in(folder).with_modules(job.modules.clone());
        let (mut origin, file) = (Self::of_policy(&folder.join(RunFolder::POLICY), job)?, RunFolder::CHECKPOINT);
        origin.algorithm = AlgorithmEntry::named(&earlier.algorithm)?.name;
        if !folder.join(file).exists() {
            origin.notices.push(format!("{} has no checkpoint, so only its policy is taken", folder.display()));
            return Ok(origin);
        }
        let (mut agent, mut settings) = earlier.set("device", "cpu").build_agent(origin.spaces())?;
        checkpoint::read_agent(&folder.join(file), &mut agent)?;
        settings.retain(|key, _| OF_CRITICS.contains(&key) || OF_NETWORKS.contains(&key));
        origin.settings.extend(settings);
        Ok(Self { start: agent.to_start()?, ..origin })
    }

    fn of_model(path: &Path, job: &Job, spaces: &Spaces) -> Result<Self> {
        let saved = job.vecnormalize.iter().try_fold(SavedModel::open(path)?, SavedModel::with_vecnormalize)?;
        let model = saved.convert(Some(spaces)).in_file(path)?;
        let mut start = Start::from(model.policy);
        start.parameters = model.parameters;
        Ok(Self { algorithm: model.algorithm, start, settings: model.settings, is_tuned: true, notices: model.notices })
    }

    /// Keeps the policy alone, unless it is for the `algorithm` that has trained it.
    pub fn fit(&mut self, algorithm: &str) {
        if algorithm != self.algorithm {
            (self.settings, self.is_tuned) = (shape::settings(&self.start.policy), false);
            self.start = self.start.policy.clone().into();
        }
    }

    fn temperature(&self) -> Option<f64> {
        Some(f64::from(self.start.parameters.get("temperature")?.values().next()?.values[0]).exp())
    }
}

/// What changes in an algorithm's `own` settings, for a run of `steps` that starts with a policy that works.
pub(crate) fn gentle(own: &Table, steps: u64, origin: Option<&Origin>, is_cloned: bool) -> Table {
    let number = |key: &str| own.get(key).and_then(|value| value.clone().try_into::<f64>().ok()).unwrap_or(0.0);
    // A2C makes one update of a rollout, PPO many, and the others about one of a step.
    let critic_warm_up = match (own.contains_key("buffer_size"), own.contains_key("n_epochs")) {
        (true, _) => (steps / 20).min(2_000),
        (_, true) => (steps / 100).min(500),
        _ => (steps / 1_000).min(200),
    };
    let temperature = origin.and_then(Origin::temperature).filter(|temperature| *temperature > 0.0);
    let mut settings = toml! {
        random_warm_up = false
        learning_starts = ((steps / 20).min(2_000))
        critic_warm_up = (critic_warm_up)
        exploration_initial_eps = (number("exploration_final_eps"))
        initial_ent_coef = (temperature.unwrap_or(number("initial_ent_coef").min(TEMPERATURE)))
    };
    let lacks_critics = |origin: &Origin| !origin.start.parameters.contains_key("critics");
    // The policy of the DQN family is its own critic.
    if is_cloned || origin.is_some_and(lacks_critics) && own.contains_key("critic_net_arch") {
        settings.insert("tether".into(), TETHER.into());
    }
    if !own.contains_key("buffer_size") && !origin.is_some_and(|origin| origin.is_tuned) {
        settings.extend(own.get("learning_rate").and_then(slower).map(|rate| ("learning_rate".into(), rate)));
    }
    settings.retain(|key, _| own.contains_key(key));
    settings
}

/// The schedule, starting no higher than rates that are usual for going on with a policy.
fn slower(schedule: &Value) -> Option<Value> {
    const FASTEST: f64 = 3e-4;
    let slower = match schedule.clone().try_into().ok()? {
        Schedule::Linear(rate) => Schedule::Linear(rate.min(FASTEST)),
        other => other.initial().min(FASTEST).into(),
    };
    Value::try_from(slower).ok()
}
