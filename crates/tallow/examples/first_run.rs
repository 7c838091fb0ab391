//! Trains on a built-in environment, and asks the policy for an action.

use tallow::{Job, Obs, Result};

fn main() -> Result<()> {
    let mut trainer = Job::new("ppo", "CartPole-v1").set("steps", 20_000).prepare()?.trainer;
    trainer.train()?;
    let action = trainer.policy().predict(Obs::Floats(&[0.0, 0.0, 0.1, 0.0]))?;
    assert_eq!(action, [1.0], "it pushes the cart toward where the pole leans");
    Ok(())
}
