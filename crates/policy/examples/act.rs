//! Loads a policy file and acts on one observation:
//! `cargo run --example act -- runs/dqn-CartPole-v1-1/best.safetensors 0 0 0.05 0`.

use tallow_policy::{Obs, Policy, PolicyFile};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let mut args = std::env::args().skip(1);
    let mut policy = PolicyFile::open(args.next().ok_or("give a policy file, then an observation")?)?.policy;
    let obs = args.map(|value| value.parse()).collect::<Result<Vec<f32>, _>>()?;
    println!("{:?}", policy.predict(Obs::Floats(&obs))?);
    Ok(())
}
