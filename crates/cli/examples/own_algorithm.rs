//! Adds an off-policy algorithm, Expected Sarsa, through public items alone: `cargo run --release --example own_algorithm`.
//!
//! It gets every buffer, n-step returns, normalisation, logs, policy files and resuming from `OffPolicy`.

use tallow_algorithms::models::distribution::Categorical;
use tallow_algorithms::models::loss::{huber, select};
use tallow_algorithms::models::{Init, Network, Optimizer, Rule, Tensor};
use tallow_algorithms::off_policy::{Batch, Explorer, Learner, OffPolicy, OffPolicySettings};
use tallow_algorithms::{Activation, Archive, Context, CoreResult, NetworkSettings, Persist, Result, Sampling, Setup};
use tallow_envs::{CartPole, Serial, TimeLimit};
use tallow_runner::{ProgressBar, RunSettings, Trainer};

/// Learns the values of the policy softmax(Q), which it also explores with.
struct ExpectedSarsa {
    online: Network,
    target: Network,
    optimizer: Optimizer,
    tau: f64,
}

impl ExpectedSarsa {
    fn new(shape: &NetworkSettings, tau: f64, setup: &mut Setup) -> Result<Self> {
        setup.require_discrete("Expected Sarsa")?;
        let architecture = shape.architecture(&setup.spaces.obs, 0, &[("q", setup.spaces.action.units())])?;
        let online = setup.network(architecture, &Init::Uniform)?;
        let optimizer = Optimizer::new([&online], Rule::adam(1e-8), &setup.backend)?;
        Ok(Self { target: online.deep_copy()?, online, optimizer, tau })
    }
}

impl Learner for ExpectedSarsa {
    fn actor(&self) -> &Network {
        &self.online
    }

    fn explore(&self, q: &[f32], explorer: Explorer, action: &mut [f32]) {
        action[0] = Categorical::draw(q, explorer.rng) as f32;
    }

    /// Q(s,a) → r + d·Σ π(a′|s′)·Q̄(s′,a′)
    fn update(&mut self, batch: &Batch, context: &mut Context) -> Result<Tensor> {
        let [next_q] = self.target.forward_detached(&batch.next_obs, None)?;
        let target = batch.target(&Categorical::new(&next_q, context.backend)?.expectation(&next_q)?)?;
        let [all_q] = self.online.forward(&batch.obs)?;
        let q = select(&all_q, &batch.action, context.backend)?;
        let loss = huber(&q, &target, Some(&batch.weight), context.backend)?;
        self.optimizer.minimize(&loss, context.learning_rate)?;
        self.target.follow(&self.online, self.tau)?;
        context.log("train/loss", &loss)?;
        Ok((target - q)?)
    }
}

impl Persist for ExpectedSarsa {
    /// An optimizer's state includes the weights that it trains.
    fn persist(&mut self, archive: &mut Archive) -> CoreResult<()> {
        archive.parts([&mut self.optimizer, &mut self.target])
    }
}

fn main() -> anyhow::Result<()> {
    let make = || TimeLimit::new(CartPole::default(), 500);
    let (env, seed) = (Serial::new(1, make)?, 0);
    let shape = NetworkSettings::new(&[64, 64], Activation::Relu);
    let mut settings = OffPolicySettings::default();
    settings.learning_rate = 1e-3.into();
    settings.batch_size = 64;
    settings.n_steps = 3;
    settings.replay = Sampling::Proportional;
    let learner = |setup: &mut Setup| ExpectedSarsa::new(&shape, settings.tau, setup);
    let agent = OffPolicy::new(Setup::new(&env, seed), &settings, &shape, learner)?;
    let summary = Trainer::new(env, agent, RunSettings::new(40_000, seed))?
        .evaluate_on(Serial::new(10, make)?)?
        .observed_by(ProgressBar::default())
        .train()?;
    println!("{summary}");
    assert!(summary.best_return > Some(100.0), "random play scores about 22");
    Ok(())
}
