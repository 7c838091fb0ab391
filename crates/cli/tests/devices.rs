//! Each algorithm learns on the tensor-operation path: on any GPU that is compiled in, and otherwise on the CPU.

mod support;

use serde_json::{Value, json};
use support::quiz::Quiz;
use tallow_algorithms::*;
use tallow_cli::DeviceKind;
use tallow_envs::{Catch, Env, Probe, Serial};
use tallow_models::candle_core::Device;
use tallow_models::{Init, Network, Optimizer, PolicyFile, Rule, Tensor};
use tallow_runner::{RunFolder, RunSettings, Trainer, evaluate};

fn device() -> Backend {
    match (cfg!(feature = "cuda"), cfg!(feature = "metal")) {
        (true, _) => DeviceKind::Cuda.backend().unwrap(),
        (_, true) => DeviceKind::Metal.backend().unwrap(),
        _ => Backend::unfused(Device::Cpu),
    }
}

/// Small networks and batches, and `changes`.
fn quick<A: Algorithm>(spaces: &Spaces, changes: Value) -> A {
    let mut settings = serde_json::to_value(A::for_spaces(spaces)).unwrap();
    let quick = json!({
        "net_arch": [16], "learning_rate": 0.004, "buffer_size": 5_000, "learning_starts": 500, "target_update_interval": 1, "train_freq": 1,
        "initial_ent_coef": 0.05, "gamma": 0.9, "n_epochs": 2,
    });
    for (key, value) in quick.as_object().unwrap() {
        assert!(tallow_cli::ALGORITHMS.iter().any(|entry| entry.schema()["properties"].get(key).is_some()), "{key}");
        settings.get_mut(key).into_iter().for_each(|slot| *slot = value.clone());
    }
    for (key, value) in changes.as_object().unwrap() {
        *settings.get_mut(key).expect(key) = value.clone();
    }
    for key in ["batch_size", "n_steps"] {
        settings.get_mut(key).filter(|size| size.as_u64() > Some(32)).into_iter().for_each(|size| *size = 32.into());
    }
    serde_json::from_value(settings).unwrap()
}

/// Trains on the device, resumes for a step on the CPU and then on the device again, and scores the policy file on the CPU.
fn learns<A: Algorithm, E: Env>(make: impl Fn() -> E, steps: u64, goal: f64) {
    learns_with::<A, E>(json!({}), make, steps, goal);
}

fn learns_with<A: Algorithm, E: Env>(changes: Value, make: impl Fn() -> E, steps: u64, goal: f64) {
    let (settings, folder) = (quick::<A>(&make().spaces(), changes), tempfile::tempdir().unwrap());
    for (backend, taken, steps) in
        [(device(), 0, steps), (Backend::cpu(), steps, steps + 4), (device(), steps + 4, steps + 8)]
    {
        let env = Serial::new(4, &make).unwrap();
        let agent = settings.build(Setup::new(&env, 0).with_backend(backend)).unwrap();
        let trainer = Trainer::new(env, agent, RunSettings::new(steps, 0)).unwrap();
        let mut trainer = trainer.in_folder(RunFolder::open_or_create(folder.path()).unwrap()).unwrap();
        trainer.restore().unwrap();
        assert_eq!(trainer.progress().env_steps, taken);
        trainer.train().unwrap();
    }
    let mut policy = PolicyFile::open(folder.path().join(RunFolder::POLICY)).unwrap().policy;
    let score = evaluate(&mut policy, &mut Serial::new(10, make).unwrap(), 100, Seed(1)).unwrap().mean_return;
    assert!(score > goal, "{}: {score}", std::any::type_name::<A>());
}

#[test]
fn each_algorithm_learns_and_its_files_move_between_devices() {
    let continuous = || Probe::matching().continuous(-2.0, 2.0);
    learns::<DqnSettings, _>(Probe::matching, 4_000, 0.99);
    learns::<MunchausenSettings, _>(Probe::matching, 4_000, 0.99);
    learns::<PqnSettings, _>(Probe::matching, 8_000, 0.99);
    learns::<SacSettings, _>(Probe::matching, 4_000, 0.99);
    learns::<SacSettings, _>(continuous, 6_000, 0.95);
    learns::<SacVSettings, _>(continuous, 6_000, 0.95);
    learns::<Td3Settings, _>(continuous, 8_000, 0.95);
    learns_with::<XqcSettings, _>(json!({"atoms": 21}), continuous, 8_000, 0.95);
    learns::<ReinforceSettings, _>(Probe::matching, 12_000, 0.99);
    learns::<A2cSettings, _>(continuous, 20_000, 0.95);
    learns::<PpoSettings, _>(continuous, 20_000, 0.95);
}

#[test]
fn a_convolutional_policy_learns() {
    learns::<PpoSettings, _>(Catch::default, 40_000, 0.8);
}

#[test]
fn masked_actions_with_several_parts_are_learned_from_a_dictionary() {
    learns::<DqnSettings, _>(Quiz::default, 4_000, 0.95);
    learns_with::<DqnSettings, _>(json!({"quantiles": 4, "layer_norm": true}), Quiz::default, 4_000, 0.95);
    learns::<PqnSettings, _>(Quiz::default, 16_000, 0.95);
    learns::<SacSettings, _>(Quiz::default, 4_000, 0.95);
    learns::<PpoSettings, _>(|| Quiz { is_mixed: true, ..Quiz::default() }, 20_000, 0.95);
}

/// The backends without and with graphs.
fn eager_and_replaying() -> [Backend; 2] {
    #[cfg(feature = "cuda")]
    return [false, true].map(|graphs| Backend::cuda(0, graphs).unwrap());
    #[cfg(not(feature = "cuda"))]
    [Backend::unfused(Device::Cpu), Backend::simulated_graphs()]
}

#[track_caller]
fn assert_replays_exactly<A: Algorithm, E: Env>(make: impl Fn() -> E, changes: Value) {
    let settings: A = quick(&make().spaces(), changes);
    let [eager, replayed] = eager_and_replaying().map(|backend| {
        let env = Serial::new(2, &make).unwrap();
        let agent = settings.build(Setup::new(&env, 0).with_backend(backend)).unwrap();
        let mut run = RunSettings::new(200, 0);
        run.log_freq = 50;
        let mut trainer = Trainer::new(env, agent, run).unwrap();
        trainer.train().unwrap();
        trainer.policy().to_bytes(&Default::default()).unwrap()
    });
    assert!(eager == replayed, "{}", std::any::type_name::<A>());
}

#[test]
fn replayed_updates_equal_eager_ones() {
    let continuous = || Probe::matching().continuous(-2.0, 2.0);
    for (replay, n_steps, normalize) in
        [("proportional", 1, false), ("uniform", 1, false), ("uniform", 3, false), ("uniform", 1, true)]
    {
        let changes = || {
            json!({
                "learning_rate": "lin_0.004", "learning_starts": 8, "target_update_interval": 3, "batch_size": 4,
                "buffer_size": 60, "gradient_steps": 2, "replay": replay, "n_steps": n_steps, "normalize": normalize,
            })
        };
        assert_replays_exactly::<DqnSettings, _>(Catch::default, changes());
        assert_replays_exactly::<MunchausenSettings, _>(Probe::delayed, changes());
        assert_replays_exactly::<SacSettings, _>(Probe::delayed, changes());
        assert_replays_exactly::<SacSettings, _>(continuous, changes());
        assert_replays_exactly::<SacVSettings, _>(continuous, changes());
        assert_replays_exactly::<DqnSettings, _>(Quiz::default, changes());
        assert_replays_exactly::<SacSettings, _>(Quiz::default, changes());
        let mut quantiles = changes();
        (quantiles["quantiles"], quantiles["dueling"]) = (3.into(), true.into());
        assert_replays_exactly::<DqnSettings, _>(Probe::delayed, quantiles.clone());
        assert_replays_exactly::<MunchausenSettings, _>(Quiz::default, quantiles);
        let mut td3 = changes();
        td3["policy_delay"] = td3.as_object_mut().unwrap().remove("target_update_interval").unwrap();
        assert_replays_exactly::<Td3Settings, _>(continuous, td3.clone());
        td3["atoms"] = 11.into();
        assert_replays_exactly::<XqcSettings, _>(continuous, td3);
    }

    let a2c = || json!({"learning_rate": "lin_0.004", "n_steps": 5, "ent_coef": 0.01});
    // The last minibatch of each epoch is shorter, and the ratios are large enough to be clipped.
    let ppo = || json!({"learning_rate": "lin_0.02", "n_steps": 5, "batch_size": 4, "clip_range": "lin_0.02"});
    assert_replays_exactly::<A2cSettings, _>(Catch::default, a2c());
    assert_replays_exactly::<A2cSettings, _>(continuous, a2c());
    assert_replays_exactly::<PpoSettings, _>(Catch::default, ppo());
    assert_replays_exactly::<PpoSettings, _>(continuous, ppo());
    let pqn = || json!({"learning_rate": "lin_0.02", "n_steps": 5, "batch_size": 4});
    assert_replays_exactly::<PqnSettings, _>(Catch::default, pqn());
    assert_replays_exactly::<PqnSettings, _>(Quiz::default, pqn());
    let mut clipped = ppo();
    clipped["clip_range_vf"] = "lin_0.01".into();
    assert_replays_exactly::<PpoSettings, _>(|| Quiz { is_mixed: true, ..Quiz::default() }, clipped);
}

/// Moves its target on every second update, but claims that all its updates are alike.
struct Careless([Network; 2], Optimizer);

impl off_policy::Learner for Careless {
    fn actor(&self) -> &Network {
        &self.0[0]
    }

    fn phase(&self) -> Option<u64> {
        Some(0)
    }

    fn update(&mut self, batch: &off_policy::Batch, context: &mut Context) -> Result<Tensor> {
        let [q] = self.0[0].forward(&batch.obs)?;
        self.1.minimize(&q.sqr()?.sum_all()?, context.learning_rate)?;
        if self.1.steps().is_multiple_of(2) {
            self.0[1].follow(&self.0[0], 0.5)?;
        }
        Ok(batch.reward.clone())
    }
}

impl Persist for Careless {
    fn persist(&mut self, _: &mut Archive) -> CoreResult<()> {
        Ok(())
    }
}

#[test]
fn an_update_that_misstates_its_phase_is_caught() {
    let (env, shape) = (Serial::new(1, Probe::matching).unwrap(), NetworkSettings::new(&[], Activation::Relu));
    let [_, replaying] = eager_and_replaying();
    let agent =
        off_policy::OffPolicy::new(Setup::new(&env, 0).with_backend(replaying), &Default::default(), &shape, |setup| {
            let network = setup.network(shape.architecture(&setup.spaces.obs, 0, &[("q", 2)])?, &Init::Uniform)?;
            let optimizer = Optimizer::new([&network], Rule::adam(1e-8), &setup.backend)?;
            Ok(Careless([network.clone(), network.deep_copy()?], optimizer))
        });
    let error = Trainer::new(env, agent.unwrap(), RunSettings::new(200, 0)).unwrap().train().unwrap_err();
    assert!(error.to_string().contains("the same work each time"), "{error}");
}

#[test]
fn a_device_that_is_not_compiled_in_is_refused() {
    let absent = if cfg!(feature = "metal") { DeviceKind::Cuda } else { DeviceKind::Metal };
    assert!(absent.backend().unwrap_err().to_string().contains("build it with `--features"));
}
