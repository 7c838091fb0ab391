//! Trains DQN on an environment of your own: `cargo run --release --example own_environment`.

use tallow::*;

/// Steer to the middle of a line. Each step costs the distance that is left.
#[derive(Default)]
struct Homing {
    position: f32,
}

impl Env for Homing {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::bounded(1, -1.0, 1.0), Space::Discrete(2))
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

fn main() -> Result<()> {
    let make = || TimeLimit::new(Homing::default(), 50);
    check_env(make)?;
    let job = Job::new("dqn", "Homing").set("steps", 30_000);
    let mut trainer = job.prepare_on(|lanes| Serial::new(lanes, make))?.trainer.observed_by(ProgressBar::default());
    println!("{}", trainer.train()?);

    let path = std::env::temp_dir().join("homing.safetensors");
    trainer.save_policy(&path)?;
    let actions = PolicyFile::open(&path)?.policy.predict(Obs::Floats(&[-0.5, 0.5]))?;
    assert_eq!(actions, [1.0, 0.0], "it steers toward the middle");
    Ok(())
}
