//! Run folders that are moved, edited or left behind.

mod support;

use support::{Desk, finish};
use tallow_cli::Job;

const SHORT: &str = "train dqn CartPole-v1 --preset none --set net_arch=[4] --set eval_freq=100 --set log_freq=50 --set exploration_fraction=0";

#[cfg(unix)]
#[test]
fn a_run_writes_only_to_the_folder_that_it_opened() {
    for fate in ["moved", "deleted", "emptied"] {
        let desk = Desk::new();
        let job = Job::new("dqn", "CartPole-v1").set("steps", 400).set("eval_freq", 100).set("seed", 1);
        let mut first = job.prepare().unwrap().start_in(desk.path("run")).unwrap();
        first.train_until(150).unwrap();
        match fate {
            "moved" => std::fs::rename(desk.path("run"), desk.path("moved")).unwrap(),
            "deleted" => std::fs::remove_dir_all(desk.path("run")).unwrap(),
            _ => desk.files("run").keys().for_each(|name| std::fs::remove_file(desk.path("run").join(name)).unwrap()),
        }
        desk.run(&format!("{SHORT} --steps 200 --out run"));
        let second = desk.files("run");
        match first.train() {
            Ok(_) => assert!(fate == "moved" && desk.json("moved/summary.json")["env_steps"] == 400),
            Err(error) => assert!(fate != "moved" && error.to_string().contains("deleted or emptied"), "{error}"),
        }
        assert!(desk.files("run") == second, "{fate}");
    }
}

#[test]
fn a_checkpoint_is_never_behind_what_the_folder_holds() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT} --steps 100 --out run"));
    let early = desk.read("run/checkpoint/state.bin");
    desk.write(
        "run/config.toml",
        desk.text("run/config.toml").replace("checkpoint_freq = \"auto\"", "checkpoint_freq = 0"),
    );
    desk.run("resume run --steps 300");
    assert!(desk.expect(0, "resume run --steps 400").1.contains("resuming at step 300"));

    desk.write("run/checkpoint/state.bin", early);
    let before = desk.files("run");
    desk.refuse(2, "resume run --steps 500", "without a checkpoint");
    assert!(before == desk.files("run"));
}

#[test]
fn an_edit_is_refused_if_stored_state_depends_on_it_and_otherwise_recorded() {
    let desk = Desk::new();
    let edit = |run: &str, key: &str, value: &str| {
        let mut config = tallow_cli::read_toml(desk.path(run).join("config.toml")).unwrap();
        config.insert(key.into(), tallow_cli::settings::parse_value(value).unwrap());
        desk.write(&format!("{run}/config.toml"), config.to_string());
    };
    for (index, (run, key, value)) in [
        ("ppo CartPole-v1", "activation", "relu"),
        ("a2c CartPole-v1", "optimizer", "adam"),
        ("ppo CartPole-v1 --set normalize=true", "gamma", "0.5"),
        ("reinforce CartPole-v1", "gamma", "0.5"),
        ("dqn CartPole-v1", "gamma", "0.5"),
        ("dqn CartPole-v1", "normalize", "true"),
        ("dqn CartPole-v1 --set normalize=auto", "normalize", "true"),
        ("dqn CartPole-v1 --set replay=proportional", "priority_exponent", "0.1"),
        ("sac Pendulum-v1", "ent_coef", "0.1"),
    ]
    .into_iter()
    .enumerate()
    {
        desk.run(&format!("train {run} --preset none --steps 20 --set net_arch=[4] --out {index}"));
        edit(&index.to_string(), key, value);
        let before = desk.files(&index.to_string());
        let (_, message) = desk.expect(1, &format!("resume {index} --steps 40"));
        assert!(message.contains(&format!("`{key}` was changed")) && !message.contains('{'), "{message}");
        assert!(before == desk.files(&index.to_string()));
    }

    desk.run(&format!("{SHORT} --steps 100 --out run"));
    edit("run", "learning_rate", "0.5");
    assert!(
        desk.expect(0, "resume run --steps 200 --threads 1")
            .1
            .contains("`learning_rate` was changed from 0.0001 to 0.5")
    );
    let expected = serde_json::json!([
        {"env_steps": 100, "key": "learning_rate", "from": 0.0001, "to": 0.5},
        {"env_steps": 100, "key": "steps", "from": 100, "to": 200},
    ]);
    assert_eq!(desk.json("run/summary.json")["changes"], expected);
}

#[test]
fn a_run_that_reached_its_goal_can_be_extended() {
    let desk = Desk::new();
    desk.run("train a2c CartPole-v1 --preset none --set stop_return=3 --env-arg max_episode_steps=3 --out run");
    assert!(desk.run("resume run").contains("--steps can extend it"));
    desk.run("resume run --steps 900");
    let summary = desk.json("run/summary.json");
    assert_eq!((&summary["env_steps"], &summary["ending"]), (&900.into(), &"completed".into()));
}

#[test]
fn reports_and_resuming_do_not_depend_on_the_table() {
    let desk = Desk::new();
    desk.run(&format!("{SHORT} --steps 400 --out whole"));
    desk.run(&format!("{SHORT} --steps 200 --out half"));
    desk.run("report half --out clean.html");
    let clean = desk.text("half/progress.csv");
    let (header, rows) = clean.split_once('\n').unwrap();
    let forms = [
        [header].into_iter().chain(rows.lines().rev()).collect::<Vec<_>>().join("\r\n"),
        clean.replace(',', ";").replace('.', ","),
        clean.replace(',', "\t"),
        clean.replace('\n', ",a note\n"),
        clean.to_uppercase(),
        clean[..clean.len() - 150].into(),
    ];
    for (index, form) in forms.iter().enumerate() {
        desk.files("half")
            .iter()
            .for_each(|(name, contents)| desk.write(&format!("{index}/{}", name.display()), contents));
        desk.write(&format!("{index}/progress.csv"), form);
        desk.run(&format!("report {index} --out edited.html"));
        assert!(desk.read("edited.html") == desk.read("clean.html"), "{form}");
        desk.run(&format!("resume {index} --steps 400"));
        desk.assert_same_run("whole", &index.to_string());
        // What someone added is not lost.
        let kept = std::fs::read_to_string(desk.path(&format!("{index}/progress-edited-1.csv")));
        assert_eq!(kept.ok().as_ref(), Some(form).filter(|form| !clean.starts_with(*form)));
    }

    std::fs::remove_file(desk.path("half").join(tallow_cli::RunFolder::EVENTS)).unwrap();
    desk.write("half/progress.csv", &forms[0]);
    desk.run("report half --out edited.html");
    assert_eq!(desk.text("edited.html").matches("<svg").count(), desk.text("clean.html").matches("<svg").count());
    desk.run("resume half --steps 400");
    assert_eq!(desk.logs("half")["rollout/ep_rew_mean"], desk.logs("whole")["rollout/ep_rew_mean"]);
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_standard_error_and_a_dangling_link_stop_nothing() {
    let desk = Desk::new();
    desk.write("sweep.toml", "algorithms = ['dqn']\nenvs = ['CartPole-v1']\n[settings]\nsteps = 10");
    std::fs::create_dir(desk.path("runs")).unwrap();
    std::os::unix::fs::symlink("nowhere", desk.path("runs/latest")).unwrap();
    for (status, line) in [
        (0, "train --steps 10"),
        (0, "sweep sweep.toml --out runs"),
        (0, "report runs --out r.html"),
        (2, "train dqm x"),
    ] {
        finish(status, desk.command(line).stderr(std::fs::File::create("/dev/full").unwrap()));
    }
}
