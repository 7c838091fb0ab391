//! Under the general preset, learning does not depend on the units of observations and rewards.

use tallow::*;

/// A price is shown beside a constant and a rare flag. Buying pays if the price is low, and selling if it is high.
#[derive(Clone, Copy)]
struct Market {
    units: Units,
    is_continuous: bool,
    price: f32,
    is_holiday: bool,
}

#[derive(Clone, Copy, Debug)]
struct Units {
    obs: f32,
    shift: f32,
    reward: f32,
}

const PLAIN: Units = Units { obs: 1.0, shift: 0.0, reward: 1.0 };
const OTHERS: [Units; 2] = [Units { obs: 1e3, shift: 3e3, reward: 1e4 }, Units { obs: 1e-6, shift: 0.0, reward: 1e-4 }];

impl Units {
    fn show(self, price: f32, is_holiday: bool) -> [f32; 3] {
        [price, 0.5, f32::from(is_holiday)].map(|value| self.obs * value + self.shift)
    }
}

impl Env for Market {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        let action = if self.is_continuous { Space::bounded(1, -1.0, 1.0) } else { Space::Discrete(2) };
        Spaces::new(Space::bounded(3, -1e4, 1e4), action)
    }

    fn reset(&mut self, rng: &mut Rng) {
        (self.price, self.is_holiday) = (rng.uniform(-1.0, 1.0) as f32, rng.chance(0.01));
    }

    fn step(&mut self, action: Action<'_>, rng: &mut Rng) -> Outcome {
        let sold = if self.is_continuous { action.values()[0] } else { [-1.0, 1.0][action.index()] };
        let reward = self.units.reward * sold * self.price;
        self.reset(rng);
        Outcome::new(reward, rng.chance(0.3))
    }

    fn observe(&self, obs: &mut [f32]) {
        obs.copy_from_slice(&self.units.show(self.price, self.is_holiday));
    }
}

fn trained(entry: &AlgorithmEntry, units: Units, steps: u64, normalize: Option<bool>) -> NetworkPolicy {
    let is_continuous = entry.actions == "continuous" || entry.name == "sac-v" || entry.name == "a2c";
    let mut job = Job::new(entry.name, "Market").set("steps", steps).set("eval_freq", 0).set("threads", 1);
    job = job.set("net_arch", [16]);
    job.settings.extend(normalize.map(|normalize| ("normalize".into(), normalize.into())));
    let make = || Market { units, is_continuous, price: 0.0, is_holiday: false };
    let mut trainer = job.prepare_on(|lanes| Serial::new(lanes, make)).unwrap().trainer;
    trainer.train().unwrap();
    let file = trainer.policy().to_bytes(&EnvSpec::default()).unwrap();
    PolicyFile::parse(&file).unwrap().policy
}

/// The mean distance between the weights of two policies.
fn distance(first: &NetworkPolicy, second: &NetworkPolicy) -> f32 {
    let [first, second] = [first, second].map(|policy| {
        policy.weights().unwrap().tensors.into_values().flat_map(|array| array.values).collect::<Vec<_>>()
    });
    first.iter().zip(&second).map(|(first, second)| (first - second).abs()).sum::<f32>() / first.len() as f32
}

#[test]
fn every_algorithm_comes_to_the_same_weights_in_any_units() {
    for entry in ALGORITHMS {
        let plain = trained(entry, PLAIN, 400, None);
        for units in OTHERS {
            let gap = distance(&plain, &trained(entry, units, 400, None));
            assert!(gap < 1e-4, "{} in {units:?}: {gap}", entry.name);
        }
        let [plain, other] = [PLAIN, OTHERS[0]].map(|units| trained(entry, units, 400, Some(false)));
        assert!(distance(&plain, &other) > 1e-3, "{} needs no normaliser to pass", entry.name);
    }
}

#[test]
fn every_algorithm_learns_to_trade_in_any_units() {
    for (entry, units) in ALGORITHMS.iter().flat_map(|entry| OTHERS.map(|units| (entry, units))) {
        let mut policy = trained(entry, units, 4_000, None);
        let [low, high] = [-0.7, 0.7].map(|price| policy.predict(Obs::Floats(&units.show(price, false))).unwrap()[0]);
        assert!(low <= 0.0 && high > 0.3, "{} in {units:?}: {low} and {high}", entry.name);
    }
}
