//! Plugs a candle module of your own into SAC: `cargo run --release --example own_network`.

use tallow_algorithms::models::candle_core::{Module, Result, Tensor};
use tallow_algorithms::models::candle_nn::{Linear, VarBuilder, linear};
use tallow_algorithms::{Algorithm, Modules, SacSettings, Setup};
use tallow_envs::{Pendulum, Serial, TimeLimit, VecEnv};
use tallow_runner::{ProgressBar, RunSettings, Trainer};

/// A network with a residual connection.
struct Residual {
    first: Linear,
    block: Linear,
    last: Linear,
}

impl Residual {
    fn new(inputs: usize, outputs: usize, variables: VarBuilder) -> Result<Self> {
        Ok(Self {
            first: linear(inputs, 64, variables.pp("first"))?,
            block: linear(64, 64, variables.pp("block"))?,
            last: linear(64, outputs, variables.pp("last"))?,
        })
    }
}

impl Module for Residual {
    fn forward(&self, input: &Tensor) -> Result<Tensor> {
        let hidden = input.apply(&self.first)?.relu()?;
        (hidden.apply(&self.block)?.relu()? + hidden)?.apply(&self.last)
    }
}

fn main() -> anyhow::Result<()> {
    let make = || TimeLimit::new(Pendulum::default(), 200);
    let (env, seed) = (Serial::new(1, make)?, 0);
    let mut settings = SacSettings::for_spaces(env.spaces());
    settings.network.net_arch = vec![64, 64];
    settings.off_policy.learning_rate = 1e-3.into();
    settings.off_policy.batch_size = 64;

    // Both critics are built by `Residual::new`. The actor stays built in, so its policy file needs no builder.
    let setup = Setup::new(&env, seed).with_modules(Modules::default().with("critic", Residual::new));
    let summary = Trainer::new(env, settings.build(setup)?, RunSettings::new(10_000, seed))?
        .evaluate_on(Serial::new(10, make)?)?
        .observed_by(ProgressBar::default())
        .train()?;
    println!("{summary}");
    assert!(summary.best_return > Some(-400.0), "random play scores about -1,200");
    Ok(())
}
