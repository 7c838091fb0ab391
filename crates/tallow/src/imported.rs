//! Jobs from Stable-Baselines3's models and RL Zoo's files. Both start from the plain defaults, so no preset applies.

use tallow_sb3::{Model, ZooEntry};

use crate::Job;

impl Job {
    /// A run on `env` whose agent has the networks and the hyperparameters of `model`, and so takes its parameters.
    pub fn of_sb3_model(model: &Model, env: &str) -> Self {
        Self { settings: model.settings.clone(), ..Self::new(model.algorithm, env).preset("none") }
    }

    /// Takes on an entry of an RL Zoo file.
    pub fn with_zoo_entry(mut self, entry: &ZooEntry) -> Self {
        self.preset.get_or_insert_with(|| "none".into());
        self.settings.extend(entry.settings.clone());
        self.env_args.extend(entry.env_args.clone());
        self.wrappers.extend(entry.wrappers.clone());
        self
    }
}
