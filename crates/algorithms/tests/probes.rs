//! Every algorithm on environments whose answers are known.

mod support;

use serde_json::{Value, json};
use support::settings;
use tallow_algorithms::models::values;
use tallow_algorithms::*;
use tallow_envs::{Action, Env, Obs, Outcome, Probe, Serial, TimeLimit, VecEnv};

/// Trains on two lanes, and returns the last of each logged scalar. Every one must be finite.
fn train<A: Algorithm, E: Env>(changes: &[Value], make: impl Fn() -> E, steps: u64) -> (A::Agent, Metrics) {
    let mut env = Serial::new(2, make).unwrap();
    let mut agent = settings::<A>(changes).build(Setup::new(&env, 0)).unwrap();
    let (mut progress, mut logs, mut actions) =
        (Progress::start(steps), Metrics::default(), vec![0.0; 2 * env.spaces().action.width()]);
    while progress.env_steps < steps {
        progress.report_at = (progress.env_steps + 1).next_multiple_of(steps / 4);
        agent.explore(env.obs(), progress, &mut actions).unwrap();
        progress.advance(2);
        agent.learn(&env.step(&actions).unwrap(), progress).unwrap();
        agent.report(&mut logs);
        assert!(logs.iter().all(|(_, value)| value.is_finite()), "{logs:?}");
    }
    (agent, logs)
}

fn action(agent: &mut impl Agent, obs: f32) -> f32 {
    let mut action = [0.0];
    agent.policy().act(Obs::Floats(&[obs]), &mut action).unwrap();
    action[0]
}

fn off_policy_variants() -> [Value; 3] {
    [("uniform", 1), ("proportional", 3), ("rank", 2)]
        .map(|(replay, n_steps)| json!({"replay": replay, "n_steps": n_steps, "batch_size": 32, "train_freq": 1}))
}

fn on_policy_variants() -> [Value; 2] {
    let short = json!({"n_steps": 16, "n_epochs": 2, "learning_rate": "lin_0.01"});
    let mut other = json!({"shared_trunk": true, "gaussian_head": "softplus", "normalize": true, "return_steps": 2, "batch_size": 32});
    // Without an entropy bonus the learned variance collapses, and the mean then wanders.
    other["ent_coef"] = 0.1.into();
    other.as_object_mut().unwrap().extend(short.as_object().unwrap().clone());
    [short, other]
}

#[track_caller]
fn learns_to_match<A: Algorithm>(variants: &[Value], steps: u64, bounds: Option<(f32, f32)>) {
    for variant in variants {
        let make = || bounds.map_or(Probe::matching(), |(low, high)| Probe::matching().continuous(low, high));
        let (mut agent, _) = train::<A, _>(&[json!({"initial_ent_coef": 0.05}), variant.clone()], make, steps);
        let choice = |action: f32| bounds.map_or(action, |(low, high)| 2.0 * (action - low) / (high - low) - 0.5);
        let choices = [0.0, 1.0].map(|obs| choice(action(&mut agent, obs)));
        assert!(
            choices[0].abs() < 0.2 && (choices[1] - 1.0).abs() < 0.2,
            "{}, {variant}: {choices:?}",
            std::any::type_name::<A>()
        );
    }
}

#[test]
fn every_algorithm_learns_an_action_that_depends_on_the_observation() {
    let (off, on) = (off_policy_variants(), on_policy_variants());
    learns_to_match::<DqnSettings>(&off, 1_000, None);
    learns_to_match::<MunchausenSettings>(&off, 1_000, None);
    let quantiles =
        [json!({"quantiles": 8, "dueling": true, "layer_norm": true, "replay": "rank", "n_steps": 2, "train_freq": 1})];
    learns_to_match::<DqnSettings>(&quantiles, 1_000, None);
    learns_to_match::<MunchausenSettings>(&quantiles, 1_000, None);
    learns_to_match::<PqnSettings>(&on, 8_000, None);
    learns_to_match::<Td3Settings>(
        &off.clone().map(|mut variant| {
            variant["learning_rate"] = 0.003.into();
            variant["learning_starts"] = 500.into();
            variant
        }),
        4_000,
        Some((0.0, 10.0)),
    );
    learns_to_match::<XqcSettings>(&off, 3_000, Some((0.0, 10.0)));
    for bounds in [None, Some((0.0, 10.0))] {
        learns_to_match::<SacSettings>(&off, 2_000, bounds);
        learns_to_match::<SacVSettings>(&off, 2_000, bounds);
        learns_to_match::<ReinforceSettings>(&[json!({"batch_size": 32}), on[1].clone()], 20_000, bounds);
        learns_to_match::<A2cSettings>(&on, 20_000, bounds);
        learns_to_match::<PpoSettings>(&on, 20_000, bounds);
    }
}

#[test]
fn dqn_learns_the_true_values() {
    let cases = [
        (Probe::constant(), 0.0, [1.0; 2]),
        (Probe::delayed(), 0.0, [0.9; 2]),
        (Probe::bandit(), 0.0, [1.0, 0.0]),
        (Probe::matching(), 1.0, [0.0, 1.0]),
    ];
    for (probe, obs, truth) in cases {
        let (agent, _) =
            train::<DqnSettings, _>(&[json!({"train_freq": 1, "learning_rate": "lin_0.01"})], || probe.clone(), 2_000);
        let q = values(&agent.q_values(Obs::Floats(&[obs])).unwrap()).unwrap();
        assert!(q.iter().zip(truth).all(|(q, truth)| (q - truth).abs() < 0.02), "{q:?} against {truth:?}");
    }
}

#[test]
fn quantiles_find_the_spread_of_returns() {
    /// Pays 0 or 20 at random.
    struct Lottery;

    impl Env for Lottery {
        type Obs = f32;

        fn spaces(&self) -> Spaces {
            Spaces::new(Space::bounded(1, 0.0, 1.0), Space::Discrete(1))
        }

        fn reset(&mut self, _: &mut Rng) {}

        fn step(&mut self, _: Action, rng: &mut Rng) -> Outcome {
            Outcome::new(20.0 * rng.below(2) as f32, true)
        }

        fn observe(&self, obs: &mut [f32]) {
            obs.fill(1.0);
        }
    }
    let changes = [json!({"quantiles": 2, "train_freq": 1, "learning_rate": "lin_0.02"})];
    let (agent, _) = train::<DqnSettings, _>(&changes, || Lottery, 4_000);
    let quantiles = agent.network_policy().clone().outputs(Obs::Floats(&[1.0])).unwrap().next().unwrap().to_vec();
    // At the lower quartile, the near outcome's pull of ¾·θ balances the far one's of ¼.
    assert!((quantiles[0] - 1.0 / 3.0).abs() < 0.1 && (quantiles[1] - 59.0 / 3.0).abs() < 0.1, "{quantiles:?}");
}

/// The negative control: the endless probe, with its time limit reported as a real end.
struct Mislabelled(Probe);

impl Env for Mislabelled {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        self.0.spaces()
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.0.reset(rng);
    }

    fn step(&mut self, action: Action, rng: &mut Rng) -> Outcome {
        Outcome::new(1.0, self.0.step(action, rng).status.ends_episode())
    }

    fn observe(&self, obs: &mut [f32]) {
        self.0.observe(obs);
    }
}

#[test]
fn a_time_limit_is_not_an_end() {
    for variant in off_policy_variants() {
        let changes = [variant, json!({"tau": 0.2, "ent_coef": 0.0, "temperature": 1e-3, "learning_rate": "lin_0.01"})];
        let continuous = || Probe::endless().continuous(-1.0, 1.0);
        let logs = [
            train::<DqnSettings, _>(&changes, Probe::endless, 4_000).1,
            train::<MunchausenSettings, _>(&changes, Probe::endless, 4_000).1,
            train::<SacSettings, _>(&changes, Probe::endless, 4_000).1,
            train::<SacVSettings, _>(&changes, continuous, 4_000).1,
            train::<Td3Settings, _>(&changes, continuous, 4_000).1,
        ];
        let learned = logs.map(|logs| logs.get("train/mean_q").unwrap());
        assert!(learned.iter().all(|value| (value - 10.0).abs() < 0.2), "{learned:?}");
    }
    let changes = [json!({"ent_coef": 0.0, "tau": 0.2, "learning_rate": "lin_0.01"})];
    let faulty =
        train::<SacSettings, _>(&changes, || Mislabelled(Probe::endless()), 4_000).1.get("train/mean_q").unwrap();
    assert!((faulty - 3.6).abs() < 0.2, "{faulty}");

    let changes = [json!({"n_steps": 4, "learning_rate": "lin_0.1"})];
    let learned = train::<PqnSettings, _>(&changes, Probe::endless, 12_000).1.get("train/mean_q").unwrap();
    assert!((learned - 10.0).abs() < 0.2, "{learned}");

    // XQC divides rewards by the deviation of an episode's returns, 1, 1.9, 2.71, 3.439 and 4.0951, which is 1.0955.
    let changes = [
        json!({"tau": 0.2, "ent_coef": 0.0, "learning_rate": "lin_0.02", "batch_size": 32, "value_bound": 12, "atoms": 25}),
    ];
    let (_, logs) = train::<XqcSettings, _>(&changes, || Probe::endless().continuous(-1.0, 1.0), 4_000);
    assert!((1.0955 * logs.get("train/mean_q").unwrap() - 10.0).abs() < 0.2, "{logs:?}");

    // Only a value of 10 leaves no error; under the fault, returns vary and some error always remains.
    for changes in [json!({"n_steps": 16}), json!({"n_steps": 16, "return_steps": 3})] {
        let changes = [changes, json!({"learning_rate": "lin_0.02", "ortho_init": false})];
        let errors = [
            train::<A2cSettings, _>(&changes, Probe::endless, 40_000).1,
            train::<PpoSettings, _>(&changes, Probe::endless, 12_000).1,
            train::<A2cSettings, _>(&changes, || Mislabelled(Probe::endless()), 40_000).1,
        ]
        .map(|logs| logs.get("train/value_loss").unwrap());
        assert!(errors[0] < 0.01 && errors[1] < 0.01 && errors[2] > 0.5, "{errors:?}");
    }
}

#[test]
fn discrete_sac_finds_the_temperature_of_its_target_entropy() {
    let changes = [json!({"target_entropy": 0.3251, "batch_size": 32, "learning_rate": "lin_0.01"})];
    let (_, logs) = train::<SacSettings, _>(&changes, Probe::bandit, 8_000);
    let [alpha, entropy] = ["train/ent_coef", "train/entropy"].map(|tag| logs.get(tag).unwrap());
    assert!((alpha - 0.455).abs() < 0.01 && (entropy - 0.3251).abs() < 0.01, "{alpha}, {entropy}");
    for target in [0.0, 0.7] {
        let refusal = settings::<SacSettings>(&[json!({"target_entropy": target})]).build(Setup::for_spaces(
            &Probe::bandit().spaces(),
            1,
            0,
        ));
        assert!(refusal.err().unwrap().to_string().contains("target_entropy"));
    }
}

#[test]
fn learning_does_not_depend_on_the_units_of_actions() {
    fn check<A: Algorithm>() {
        // Powers of two scale exactly, so the two runs must agree bit for bit.
        let [small, large] = [1.0 / 64.0, 256.0].map(|bound| {
            let changes = [json!({"batch_size": 16, "n_epochs": 2}), json!({"n_steps": 4, "return_steps": 2})];
            action(&mut train::<A, _>(&changes, || Probe::matching().continuous(-bound, bound), 400).0, 1.0) / bound
        });
        assert_eq!(small, large);
    }
    check::<SacSettings>();
    check::<SacVSettings>();
    check::<Td3Settings>();
    check::<XqcSettings>();
    check::<ReinforceSettings>();
    check::<A2cSettings>();
    check::<PpoSettings>();
}

#[test]
fn exploration_noise_is_centred_between_uneven_bounds() {
    let spaces = Spaces::new(Space::bounded(1, 0.0, 1.0), Space::continuous([0.0, -3.0], [10.0, 1.0]));
    let mut agent = A2cSettings::default().build(Setup::for_spaces(&spaces, 10_000, 0)).unwrap();
    let mut actions = vec![0.0; 20_000];
    agent.explore(Obs::Floats(&[0.0; 10_000]), Progress::start(1), &mut actions).unwrap();
    let mean = |column| actions.iter().skip(column).step_by(2).sum::<f32>() / 10_000.0;
    assert!((mean(0) - 5.0).abs() < 0.1 && (mean(1) + 1.0).abs() < 0.05);
}

#[test]
fn ppo_learns_from_the_action_that_it_drew_not_the_clipped_one() {
    // The environment refuses illegal actions. The only minibatch of an update is the logged one.
    let changes = [json!({"log_std_init": 10_f64.ln(), "n_steps": 32, "n_epochs": 1, "normalize": true})];
    let (_, logs) = train::<PpoSettings, _>(&changes, || Probe::matching().continuous(-1.0, 1.0), 512);
    assert!(logs.get("train/approx_kl").unwrap() < 1e-10 && logs.get("train/clip_fraction") == Some(0.0), "{logs:?}");
}

#[test]
fn degenerate_batches_stay_finite() {
    // One-step episodes with equal rewards, in batches of one row, of two, and with one row left over.
    for (n_steps, batch_size) in [(1, 1), (1, 2), (2, 3)] {
        for probe in [Probe::constant(), Probe::constant().continuous(-1.0, 1.0)] {
            let changes = json!({"n_steps": n_steps, "batch_size": batch_size, "normalize_advantage": true, "normalize": true, "return_steps": 1});
            let (changes, make) = (&[changes], || probe.clone());
            let updates = [
                train::<ReinforceSettings, _>(changes, make, 200).0.updates(),
                train::<A2cSettings, _>(changes, make, 200).0.updates(),
                train::<PpoSettings, _>(changes, make, 200).0.updates(),
                train::<SacSettings, _>(changes, make, 200).0.updates(),
                train::<PqnSettings, _>(changes, Probe::constant, 200).0.updates(),
            ];
            assert!(updates.iter().all(|&count| count >= 50), "{updates:?}");
        }
    }
}

#[test]
fn munchausen_widens_the_action_gap() {
    let changes = [json!({"train_freq": 1, "exploration_final_eps": 0.5})];
    let make = || TimeLimit::new(Probe::matching(), 1);
    let [plain, wide] =
        [train::<DqnSettings, _>(&changes, make, 4_000).1, train::<MunchausenSettings, _>(&changes, make, 4_000).1]
            .map(|logs| logs.get("train/action_gap").unwrap());
    // The bonus α·l₀ = −0.9 is added to the worse action.
    assert!((plain - 1.0).abs() < 0.05 && (wide - 1.9).abs() < 0.05, "{plain}, {wide}");
}
