//! Trains DQN on an environment of your own: `cargo run --release --example own_environment`.

use tallow_algorithms::{Algorithm, DqnSettings, Setup};
use tallow_envs::{Action, Env, Outcome, Rng, Serial, Space, Spaces, TimeLimit, check_env};
use tallow_runner::{ProgressBar, RunSettings, Trainer};

/// Steer to the middle of a line. Each step costs the distance that is left.
#[derive(Default)]
struct Homing {
    position: f32,
}

impl Env for Homing {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::uniform(1, -1.0, 1.0), Space::Discrete(2))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.position = rng.uniform(-1.0, 1.0) as f32;
    }

    fn step(&mut self, action: Action, _: &mut Rng) -> Outcome {
        self.position = (self.position + [-0.1, 0.1][action.index()]).clamp(-1.0, 1.0);
        Outcome::new(-self.position.abs(), self.position.abs() < 0.1)
    }

    fn observe(&self, obs: &mut [f32]) {
        obs[0] = self.position;
    }
}

fn main() -> anyhow::Result<()> {
    let make = || TimeLimit::new(Homing::default(), 50);
    check_env(make)?;
    let env = Serial::new(1, make)?;
    let settings = DqnSettings { target_update_interval: 500, ..DqnSettings::default() };
    let agent = settings.build(Setup::new(&env, 0))?;
    let summary = Trainer::new(env, agent, RunSettings::new(30_000))?
        .evaluate_on(Serial::new(10, make)?)?
        .observed_by(ProgressBar::default())
        .train()?;
    println!("best mean return: {:.2}", summary.best_return.unwrap_or(f64::NAN));
    Ok(())
}
