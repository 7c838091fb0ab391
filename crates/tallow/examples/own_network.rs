//! Plugs a candle module of your own into SAC: `cargo run --release --example own_network`.

use tallow::models::candle_core::{self, Module, Tensor};
use tallow::models::candle_nn::{Linear, VarBuilder, linear};
use tallow::{Job, Modules, ProgressBar, Result};

/// A network with a residual connection.
struct Residual {
    first: Linear,
    block: Linear,
    last: Linear,
}

impl Residual {
    fn new(inputs: usize, outputs: usize, variables: VarBuilder) -> candle_core::Result<Self> {
        Ok(Self {
            first: linear(inputs, 64, variables.pp("first"))?,
            block: linear(64, 64, variables.pp("block"))?,
            last: linear(64, outputs, variables.pp("last"))?,
        })
    }
}

impl Module for Residual {
    fn forward(&self, input: &Tensor) -> candle_core::Result<Tensor> {
        let hidden = input.apply(&self.first)?.relu()?;
        (hidden.apply(&self.block)?.relu()? + hidden)?.apply(&self.last)
    }
}

fn main() -> Result<()> {
    // Both critics are built by `Residual::new`. The actor stays built in, so its policy file needs no builder.
    let job = Job::new("sac", "Pendulum-v1").with_modules(Modules::default().with("critic", Residual::new));
    let job = job.set("steps", 10_000).set("net_arch", [64, 64]).set("batch_size", 64);
    let summary = job.prepare()?.trainer.observed_by(ProgressBar::default()).train()?;
    println!("{summary}");
    assert!(summary.best_return > Some(-400.0), "random play scores about -1,200");
    Ok(())
}
