//! Stable-Baselines3's models and RL Zoo's files, in agents and on the command line.

#[path = "../../sb3/tests/support/mod.rs"]
mod recorded;
mod support;

use recorded::{Case, FILES, assert_close, changed};
use support::Desk;
use tallow_algorithms::NetworkSettings;
use tallow_cli::policy::{Weights, bundle};
use tallow_cli::sb3::{Model, SavedModel};
use tallow_cli::{Backend, Job, Modules, Obs, PolicyFile, Table};
use tallow_models::{Network, values};

fn desk() -> Desk {
    let desk = Desk::new();
    for name in ["cart-pole.zip", "ppo.zip", "ppo.pkl", "tqc.zip", "payload.zip", "payload.pkl"] {
        desk.write(name, &FILES[name]);
    }
    desk.write("ppo.yml", include_bytes!("../../sb3/tests/zoo.yml"));
    desk
}

#[test]
fn the_settings_build_an_agent_that_takes_every_parameter_and_acts_alike() {
    for case in Case::all() {
        let model = case.model();
        let (mut agent, _) =
            Job::of_sb3_model(&model, "").set("steps", 10).build_agent(&model.spaces).expect(&case.name);
        let mut own = agent.parameters().unwrap();
        own.retain(|group, _| group != "temperature" || model.settings["ent_coef"].is_str());
        let names = |all: &tallow_algorithms::Parameters| {
            all.iter()
                .map(|(group, arrays)| (group.clone(), arrays.keys().cloned().collect()))
                .collect::<Vec<(_, Vec<_>)>>()
        };
        assert_eq!(names(&model.parameters), names(&own), "{}", case.name);
        agent.set_parameters(&model.parameters).expect(&case.name);
        case.assert_acts_alike(agent.policy());
    }
}

/// The chain of a `group` with this name, alone.
fn network(model: &Model, group: &str, chain: &str, side_inputs: usize, outputs: usize) -> Network {
    let (_, mut settings) = Job::of_sb3_model(model, "").set("steps", 10).build_agent(&model.spaces).unwrap();
    if chain.starts_with("critic") {
        settings["net_arch"] = settings["critic_net_arch"].clone();
    }
    let is_unshared = settings.get("shared_stem") == Some(&false.into());
    settings.retain(|_, value| value.as_str() != Some("none"));
    let shape: NetworkSettings = settings.try_into().unwrap();
    let architecture = shape.architecture(&model.spaces.obs, side_inputs, &[(chain, outputs)]).unwrap();
    let architecture = if is_unshared { architecture.unshared() } else { architecture };
    let mut tensors = model.parameters[group].clone();
    tensors.retain(|name, _| architecture.chains().any(|(chain, _)| name.starts_with(&format!("{chain}."))));
    let weights = Weights::new(architecture, tensors, Vec::new()).unwrap();
    Network::from_weights(&weights, &Backend::cpu(), &Modules::default()).unwrap()
}

#[test]
fn critics_and_targets_give_the_same_values() {
    for case in Case::all().filter(|case| !case.is_stacked()) {
        let (model, row, backend) = (case.model(), &case.rows[0], Backend::cpu());
        let (floats, pixels) = row.blocks(&case.spaces);
        let obs = backend.encode(&model.policy.encoder, Obs::new(&floats, &pixels)).unwrap();
        for (name, theirs) in &row.outputs {
            let (group, chain) = name.split_once('.').unwrap();
            let action = ["critic0", "critic1"]
                .contains(&chain)
                .then(|| backend.tensor(&[(row.action[0] - 1.0) / 3.1, (row.action[1] - 0.6) / 0.3], (1, 2)).unwrap());
            let network = network(&model, group, chain, action.as_ref().map_or(0, |_| 2), theirs.len());
            let [ours] = network.forward_detached(&obs, action.as_ref()).unwrap();
            assert_close(&values(&ours).unwrap(), theirs, &format!("{name} of {}", case.name));
        }
    }
}

#[test]
fn import_writes_a_policy_file_and_eval_takes_the_model_itself() {
    let desk = desk();
    assert!(desk.run("import ppo.zip --vecnormalize ppo.pkl --out ppo.safetensors").contains("ppo after 16 steps"));
    Case::named("ppo").assert_acts_alike(&mut PolicyFile::open(desk.path("ppo.safetensors")).unwrap().policy);
    assert!(desk.expect(0, "import ppo.zip --out ppo.safetensors").1.contains("trained under VecNormalize"));

    desk.run("import cart-pole.zip --env CartPole-v1 --out pole.safetensors");
    let scores = desk.scores("cart-pole.zip --env CartPole-v1");
    assert_eq!((&scores, &scores["mean_return"]), (&desk.scores("pole.safetensors"), &500.0.into()));

    desk.refuse(2, "eval cart-pole.zip", "give one with --env");
    desk.refuse(2, "eval cart-pole.zip --env Acrobot-v1", "the model's actions are discrete(2)");
    desk.refuse(2, "eval pole.safetensors --vecnormalize ppo.pkl", "--vecnormalize is for");
    desk.refuse(2, "import cart-pole.zip --out cart-pole.zip", "must end in .safetensors");
    desk.refuse(2, "import tqc.zip --out out.safetensors", "TQCPolicy");
    desk.refuse(1, "import pole.safetensors --out out.safetensors", "pole.safetensors");
}

#[test]
fn pickles_that_would_run_code_do_not() {
    let desk = desk();
    desk.write("tensors.zip", changed(&FILES["ppo.zip"], "policy.pth", |_| FILES["payload.pth"].clone()));
    assert!(desk.expect(0, "import payload.zip --out out.safetensors").1.contains("`learning_rate` is dropped"));
    desk.refuse(1, "import ppo.zip --vecnormalize payload.pkl --out out.safetensors", "no whole `VecNormalize`");
    desk.refuse(1, "import tensors.zip --out out.safetensors", "tensors.zip");
    desk.refuse(2, "train ppo gym:Code-v0 --config ppo.yml", "never run");
    assert!(!desk.path("code-was-run").exists());
}

#[test]
fn a_zoo_entry_lies_between_the_defaults_and_the_flags() {
    let desk = desk();
    let (_, said) = desk.expect(0, "train ppo CartPole-v1 --config ppo.yml --set n_envs=4 --out run");
    assert!(said.contains("using RL Zoo's entry `CartPole-v1`"));
    let config: Table = desk.text("run/config.toml").parse().unwrap();
    // The tuned preset has another `gamma`.
    let expected = "steps=200; n_envs=4; gamma=0.99; net_arch=[8]; critic_net_arch=[6,7]; frame_stack=2";
    for (key, value) in expected.replace(';', "\n").parse::<Table>().unwrap() {
        assert_eq!(config[&key], value, "{key}");
    }
    desk.refuse(2, "train --config ppo.yml", "name the algorithm and the environment");
    desk.refuse(2, "train dqn CartPole-v1 --config ppo.yml", "`policy_kwargs.ortho_init`");
    desk.write("odd.yml", "default: {\"top\\e[2J\": 2}");
    let (_, said) = desk.expect(2, "train sac Pendulum-v1 --config odd.yml");
    assert!(said.contains("unknown sac setting `top") && !said.contains('\x1b'));
}
