//! The general preset, and `auto`.

mod support;

use support::Desk;
use tallow_cli::{ALGORITHMS, Choice, Job, Pixels, Space, Spaces, Table, read_toml};

fn config(job: Job) -> Table {
    job.prepare().unwrap().config
}

#[test]
fn the_general_preset_applies_where_no_tuned_one_does_and_under_the_users_settings() {
    for entry in ALGORITHMS {
        let env = if entry.actions == "discrete" { "MountainCar-v0" } else { "MountainCarContinuous-v0" };
        let job = Job::new(entry.name, env).set("gamma", 0.48);
        let [general, none] = ["general", "none"].map(|preset| config(job.clone().preset(preset)));
        assert_eq!((general["normalize"].as_str(), none["normalize"].as_bool()), (Some("auto"), Some(false)));
        assert_eq!(general["gamma"].as_float(), Some(0.48));
        assert_eq!(config(job) == general, !["dqn", "sac", "xqc"].contains(&entry.name), "{}", entry.name);
    }
}

#[test]
fn it_follows_the_steps_the_episode_limit_and_the_lanes() {
    let job = Job::new("ppo", "MountainCar-v0");
    let count = |job: Job, key: &str| config(job)[key].as_integer().unwrap();
    assert!(count(job.clone().set("steps", 5_000), "n_envs") < count(job.clone().set("steps", 1e6), "n_envs"));
    assert_eq!(count(job.clone().set("n_envs", 1), "n_steps"), 4 * count(job.clone().set("n_envs", 4), "n_steps"));
    let gamma = |limit| config(job.clone().env_arg("max_episode_steps", limit))["gamma"].as_float().unwrap();
    assert!(gamma(20) < gamma(1_000));
}

#[test]
fn whatever_auto_chooses_can_be_built() {
    let image = |side| Space::Pixels(Pixels { frames: 1, height: side, width: side, channels: 1 });
    let (vector, continuous) = (Space::bounded(3, -1.0, 1.0), Space::bounded(2, -1.0, 1.0));
    let mixed = Space::Dict(vec![("a".into(), Space::Discrete(2)), ("b".into(), continuous.clone())]);
    let mut chosen = std::collections::BTreeSet::new();
    for obs in [vector, Space::Discrete(9), image(8), image(40)] {
        for action in [Space::Discrete(3), Space::MultiBinary(2), continuous.clone(), mixed.clone()] {
            for steps in [1, 20_000, 2_000_000] {
                let spaces = Spaces::new(obs.clone(), action.clone());
                Job::new("auto", "").set("steps", steps).set("threads", 1).build_agent(&spaces).unwrap();
                chosen.insert(Choice::new(&spaces, steps).algorithm);
            }
        }
    }
    assert_eq!(Vec::from_iter(chosen), ["dqn", "ppo", "xqc"]);
}

#[test]
fn auto_says_what_it_chose_and_its_config_repeats_the_run() {
    let desk = Desk::new();
    let (_, said) =
        desk.expect(0, "train auto Pendulum-v1 --preset general --steps 300 --set net_arch=[8] --out first");
    assert!(said.starts_with("auto chose xqc, as actions are continuous"), "{said}");
    desk.run("train --config first/config.toml --out second");
    desk.assert_same_run("first", "second");
    desk.run("resume first --steps 350");

    desk.refuse(2, "train auto Pendulum-v1 --set gama=0.9", "`gamma`");
    desk.refuse(2, "train auto Pendulum-v1 --set clip_range=0.1", "auto chose xqc");
}

#[test]
fn the_chosen_algorithm_gets_its_tuned_preset() {
    let [auto, ppo] = ["auto", "ppo"].map(|name| config(Job::new(name, "Pendulum-v1").set("steps", 1e6)));
    assert_eq!(auto, ppo);
    assert_eq!(auto["n_envs"].as_integer(), Some(4));
}

#[test]
fn sweeps_and_searches_take_auto() {
    let desk = Desk::new();
    let envs = "envs = ['CartPole-v1', 'Pendulum-v1']\npreset = 'general'";
    desk.write("sweep.toml", format!("algorithms = ['auto']\n{envs}\n[settings]\nsteps = 200\nnet_arch = [8]"));
    let (_, said) = desk.expect(0, "sweep sweep.toml --out sweep");
    assert!(said.contains("auto chose dqn") && said.contains("auto chose xqc"), "{said}");

    desk.run("tune auto CartPole-v1 --preset general --steps 200 --set net_arch=[8] --trials 2 --out search");
    assert_eq!(read_toml(desk.path("search/best.toml")).unwrap()["algorithm"].as_str(), Some("dqn"));
}
