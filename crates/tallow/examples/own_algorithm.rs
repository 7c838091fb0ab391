//! Adds an off-policy algorithm, Expected Sarsa, through public items alone: `cargo run --release --example own_algorithm`.
//!
//! It gets every buffer, n-step returns, normalisation, logs, policy files and resuming from `OffPolicy`.

use tallow::algorithms::off_policy::{Batch, Learner, OffPolicy, OffPolicySettings};
use tallow::algorithms::{Context, NetworkSettings};
use tallow::envs::CartPole;
use tallow::models::distribution::Categorical;
use tallow::models::loss::{huber, select};
use tallow::models::{Head, Init, Network, Optimizer, Result, Rule, Tensor};
use tallow::{Activation, Archive, Job, Persist, ProgressBar, Sampling, Serial, Setup, Space, TimeLimit};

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

    fn head(&self, action: &Space) -> Head {
        Head::stochastic(action)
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
    fn persist(&mut self, archive: &mut Archive) -> tallow::Result<()> {
        archive.parts([&mut self.optimizer, &mut self.target])
    }
}

fn main() -> tallow::Result<()> {
    let make = |lanes| Serial::new(lanes, || TimeLimit::new(CartPole::default(), 500));
    let shape = NetworkSettings::new(&[64, 64], Activation::Relu);
    let mut settings = OffPolicySettings::default();
    settings.learning_rate = 1e-3.into();
    settings.batch_size = 64;
    settings.n_steps = 3;
    settings.replay = Sampling::Proportional;
    let learner = |setup: &mut Setup| ExpectedSarsa::new(&shape, settings.tau, setup);
    let job = Job::new("expected-sarsa", "CartPole-v1").set("steps", 40_000);
    let prepared = job.prepare_agent(make, |setup| OffPolicy::new(setup, &settings, &shape, learner))?;
    let summary = prepared.trainer.observed_by(ProgressBar::default()).train()?;
    println!("{summary}");
    assert!(summary.best_return > Some(100.0), "random play scores about 22");
    Ok(())
}
