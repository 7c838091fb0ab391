//! Trains PPO on masked actions with a discrete and a continuous part: `cargo run --release --example own_actions`.

use tallow::*;

/// Each customer wants one of three goods, and will pay up to some price. Offer one that is in stock, at a price.
#[derive(Default)]
struct Shop {
    stock: [u8; 3],
    wanted: usize,
    budget: f32,
    takings: f32,
}

impl Shop {
    fn next_customer(&mut self, rng: &mut Rng) {
        (self.wanted, self.budget) = (rng.below(3), rng.uniform(0.5, 1.0) as f32);
    }
}

impl Env for Shop {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        let obs = Space::dict([("wanted", Space::Discrete(3)), ("budget", Space::bounded(1, 0.5, 1.0))]);
        let action = Space::dict([("good", Space::Discrete(3)), ("price", Space::bounded(1, 0.0, 1.0))]);
        Spaces::new(obs, action).masked()
    }

    fn reset(&mut self, rng: &mut Rng) {
        (self.stock, self.takings) = ([4; 3], 0.0);
        self.next_customer(rng);
    }

    fn step(&mut self, action: Action, rng: &mut Rng) -> Outcome {
        let (good, price) = (action.choice(0), action.values()[1]);
        let paid = if good == self.wanted && price <= self.budget { price } else { 0.0 };
        self.stock[good] -= 1;
        self.takings += paid;
        self.next_customer(rng);
        Outcome::new(paid, self.stock == [0; 3])
    }

    /// The parts in order, and then the mask.
    fn observe(&self, obs: &mut [f32]) {
        obs[..2].copy_from_slice(&[self.wanted as f32, self.budget]);
        obs[2..].copy_from_slice(&self.stock.map(|left| f32::from(left > 0)));
    }

    fn report(&self, info: &mut Metrics) {
        info.record("is_success", self.takings > 4.0);
        info.record("takings", self.takings);
    }
}

fn main() -> Result<()> {
    check_env(Shop::default)?;
    let job = Job::new("ppo", "Shop").set("steps", 100_000).set("n_envs", 4).set("n_steps", 256);
    let summary = job.prepare_on(|lanes| Serial::new(lanes, Shop::default))?.trainer.train()?;
    println!("{summary}");
    assert!(summary.success_rate > Some(0.9), "{summary:?}");
    Ok(())
}
