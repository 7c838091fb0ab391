//! The general preset: settings for a problem that nobody has tuned for, from what is known before it is played.

use tallow_core::{Space, Spaces};
use tallow_policy::Stem;
use toml::{Table, toml};

/// What the preset follows.
pub(crate) struct Problem<'a> {
    pub spaces: &'a Spaces,
    pub lanes: usize,
    pub steps: u64,
    pub episode_limit: Option<u64>,
    pub is_recurrent: bool,
}

/// The lanes for a run of `steps`. They are the same for every algorithm, so `auto` can make them before it chooses.
pub(crate) fn lanes(steps: u64) -> usize {
    power_of_two(steps / 5_000, 1, 16) as usize
}

/// The largest power of two up to `value`, within these bounds.
fn power_of_two(value: u64, least: u64, most: u64) -> u64 {
    1 << value.clamp(least, most).ilog2()
}

fn merged<const N: usize>(layers: [Table; N]) -> Table {
    layers.into_iter().flatten().collect()
}

impl Problem<'_> {
    /// The preset of the algorithm with this name.
    pub fn settings(&self, algorithm: &str) -> Table {
        let own = match algorithm {
            "dqn" => merged([self.dqn(), toml! { double = true }]),
            "soft-dqn" | "mdqn" => self.dqn(),
            "pqn" => self.pqn(),
            "reinforce" => self.reinforce(),
            "a2c" => self.a2c(),
            "ppo" => self.ppo(),
            "sac" | "sac-v" => self.sac(),
            "td3" => self.td3(),
            "xqc" => self.xqc(),
            _ => Table::new(),
        };
        merged([self.every_run(), own, self.memory(algorithm)])
    }

    fn every_run(&self) -> Table {
        toml! {
            n_envs = (self.lanes)
            eval_freq = ((self.steps / 10).max(1_000))
            normalize = "auto"
            gamma = (self.gamma(3.0))
        }
    }

    fn dqn(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(1e-3))
            batch_size = 64
            dueling = true
            layer_norm = (!self.has_images())
            target_update_interval = ((self.steps / 200).clamp(50, 8_000))
            exploration_fraction = 0.2
            exploration_final_eps = 0.05
        };
        merged([self.replay(), self.dense(128), own])
    }

    fn sac(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(3e-3))
            batch_size = 128
            tau = 0.02
            ent_coef = "auto"
            initial_ent_coef = 0.1
            noise_correlation = (if self.spaces.action.is_discrete() { 0.0 } else { 0.5 })
        };
        merged([self.replay(), self.dense(128), own])
    }

    fn td3(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(2e-3))
            batch_size = 128
            tau = 0.02
            noise_std = 0.2
            noise_correlation = 0.5
        };
        merged([self.replay(), self.dense(128), own])
    }

    fn xqc(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(3e-3))
            tau = 0.02
            noise_correlation = 0.5
        };
        merged([self.replay(), self.dense(128), own])
    }

    fn pqn(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(2e-3))
            n_steps = (self.rollout(128, 2_048))
            batch_size = 64
            n_epochs = 4
            q_lambda = 0.8
            exploration_fraction = 0.3
            exploration_final_eps = 0.02
        };
        merged([self.dense(64), own])
    }

    fn ppo(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(2e-3))
            n_steps = (self.rollout(256, 4_096))
            batch_size = (power_of_two(self.steps / 1_000, 64, 256))
            n_epochs = (if self.has_images() { 4 } else { 10 })
            gae_lambda = 0.9
            ent_coef = (self.entropy_bonus())
        };
        merged([self.dense(64), own])
    }

    fn a2c(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(3e-3))
            optimizer = "adam"
            n_steps = ((64 / self.lanes).max(8))
            gae_lambda = 0.9
            ent_coef = (self.entropy_bonus())
        };
        merged([self.dense(64), own])
    }

    fn reinforce(&self) -> Table {
        let own = toml! {
            learning_rate = (self.falling_rate(5e-3))
            max_grad_norm = 0.5
            ent_coef = (self.entropy_bonus())
        };
        merged([self.dense(64), own])
    }

    /// Rollouts that are long enough for gradients to reach far back.
    fn memory(&self, algorithm: &str) -> Table {
        let n_steps = match algorithm {
            "ppo" if self.is_recurrent => self.rollout(256, 4_096).max(32),
            "a2c" if self.is_recurrent => 32,
            _ => return Table::new(),
        };
        let layers = if self.has_images() {
            Table::new()
        } else {
            toml! { net_arch = [64] }
        };
        merged([
            layers,
            toml! {
                recurrent_size = 64
                n_steps = (n_steps)
            },
        ])
    }

    /// A warm-up that travels far, and as many updates for each step as keep a short run thorough and a long one quick.
    fn replay(&self) -> Table {
        let (lanes, least) = (self.lanes as u64, if self.has_large_images() { 4 } else { 1 });
        let steps_per_update = power_of_two(self.steps / 12_000, least, 4);
        toml! {
            buffer_size = (if self.has_large_images() { 100_000 } else { 1_000_000 })
            learning_starts = ((self.steps / 10).min(10_000))
            warm_up_repetition = 0.9
            gamma = (self.gamma(1.0))
            n_steps = 3
            train_freq = ((steps_per_update / lanes).max(1))
            gradient_steps = ((lanes / steps_per_update).max(1))
        }
    }

    /// The vector steps of a rollout, of which a run has about 200 within these bounds on its rows.
    fn rollout(&self, least: u64, most: u64) -> u64 {
        (power_of_two(self.steps / 200, least, most) / self.lanes as u64).max(8)
    }

    /// Two layers of `width`, or of twice that for many inputs. Images keep the layers that follow convolutions.
    fn dense(&self, width: usize) -> Table {
        if self.has_images() {
            return Table::new();
        }
        let width = if self.spaces.obs.widths().floats > 64 { 2 * width } else { width };
        toml! { net_arch = [(width), (width)] }
    }

    /// On a grid, a policy soon settles on one way that pays a little.
    fn entropy_bonus(&self) -> f64 {
        match (self.spaces.action.is_continuous(), self.has_images() && !self.has_large_images()) {
            (true, _) => 0.001,
            (_, true) => 0.03,
            _ => 0.01,
        }
    }

    /// The discount of which an episode lasts these many `horizons`, within 0.97 and 0.99.
    fn gamma(&self, horizons: f64) -> f64 {
        let thousandths = self.episode_limit.map_or(990.0, |limit| 1e3 * (1.0 - horizons / limit as f64));
        thousandths.round().clamp(970.0, 990.0) / 1e3
    }

    /// Convolutions need a lower rate than the `usual` one.
    fn falling_rate(&self, usual: f64) -> String {
        let rate = match (self.has_large_images(), self.has_images()) {
            (true, _) => 3e-4,
            (_, true) => usual.min(1e-3),
            _ => usual,
        };
        format!("lin_{rate}")
    }

    fn has_images(&self) -> bool {
        self.spaces.obs.widths().pixels > 0
    }

    fn has_large_images(&self) -> bool {
        let is_large = |space: &Space| Stem::Auto.resolve(space) == Stem::Atari;
        self.spaces.obs.inputs().iter().any(|part| is_large(&part.space))
    }
}
