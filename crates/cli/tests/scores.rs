//! What the printed and stored scores are worth.

mod support;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use support::Desk;
use tallow_cli::*;

/// One step that pays the luck of its start, whatever is done. It notes each start.
struct Lottery(Arc<Mutex<Vec<f32>>>, f32);

impl Env for Lottery {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::bounded(1, 0.0, 1.0), Space::Discrete(2))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.1 = rng.normal();
    }

    fn step(&mut self, _: Action, _: &mut Rng) -> Outcome {
        self.0.lock().unwrap().push(self.1);
        Outcome::new(self.1, true)
    }

    fn observe(&self, obs: &mut [f32]) {
        obs[0] = 0.0;
    }
}

#[test]
fn candidates_meet_the_same_starts_and_the_winner_is_scored_on_others() {
    let (job, mut best_scores) =
        (Job::new("a2c", "Lottery").set("steps", 1_000).set("eval_freq", 20).set("net_arch", [1]), 0.0);
    for seed in 0..10 {
        let logs = [(); 2].map(|()| Arc::<Mutex<_>>::default());
        let mut each = logs.iter().cloned();
        let make = |lanes| each.next().map(|log| Serial::new(lanes, || Lottery(log.clone(), 0.0))).unwrap();
        let summary = job.clone().set("seed", seed).prepare_on(make).unwrap().trainer.train().unwrap();
        let starts = logs[1].lock().unwrap();
        let (contests, rest) = starts.split_at(50 * 10);
        let (exam, rivals) = rest.split_at(100);
        assert!(contests.chunks(10).all(|contest| *contest == contests[..10]));
        assert!(rivals.iter().all(|start| exam.contains(start)) && summary.findings.is_empty());
        assert!(summary.scored_episodes == 100 && exam.iter().all(|start| !contests.contains(start)));
        let (mean, variance) = tallow_core::mean_and_variance(exam.iter().copied());
        assert_eq!((summary.best_return, summary.mean_return), (Some(mean), Some(mean)));
        assert!((summary.best_return_error.unwrap() - (variance / 99.0).sqrt()).abs() < 1e-12);
        best_scores += mean;
    }
    // The luckiest of 50 evaluations would have averaged 0.7.
    assert!((best_scores / 10.0_f64).abs() < 0.1, "{best_scores}");
}

#[test]
fn an_interrupted_evaluation_is_done_again_by_the_resumed_run() {
    let (desk, job) =
        (Desk::new(), Job::new("dqn", "CartPole-v1").preset("none").set("steps", 600).set("eval_freq", 300));
    job.prepare().unwrap().start_in(desk.path("whole")).unwrap().train().unwrap();
    for (name, step) in [("midway", 300), ("at the end", 600)] {
        let flag = Arc::new(AtomicBool::new(false));
        let trainer = job.prepare().unwrap().start_in(desk.path(name)).unwrap().interrupted_by(flag.clone());
        let interrupt = move |run: &mut Run| {
            flag.store(run.progress().env_steps == step, Ordering::Relaxed);
            Ok(())
        };
        let summary = trainer.observed_by(interrupt).train().unwrap();
        assert_eq!((summary.ending, summary.best_env_steps), (Some(Ending::Interrupted), (step == 600).then_some(300)));
        Job::resume(desk.path(name), &Table::new()).unwrap().unwrap().train().unwrap();
        desk.assert_same_run("whole", name);
        assert_eq!(
            desk.json("whole/summary.json")["best_return"],
            desk.json(&format!("{name}/summary.json"))["best_return"]
        );
    }
}

#[test]
fn every_update_has_a_rate_and_a_short_run_trains_on_what_it_has() {
    let desk = Desk::new();
    for (index, (run, updates)) in [
        ("ppo Pendulum-v1 --steps 2048", 320),
        ("ppo Pendulum-v1 --steps 2000", 320),
        ("ppo Pendulum-v1 --steps 3100", 320 + 170),
        ("ppo Pendulum-v1 --steps 2100", 320),
        ("a2c Pendulum-v1 --steps 3", 1),
        ("reinforce Pendulum-v1 --steps 30", 1),
        ("dqn CartPole-v1 --steps 96", 3),
        ("td3 Pendulum-v1 --steps 2 --set n_steps=5", 1),
        ("sac Pendulum-v1 --steps 101", 1),
    ]
    .into_iter()
    .enumerate()
    {
        desk.run(&format!("train {run} --preset none --set net_arch=[4] --set learning_rate=lin_0.1 --set log_freq=1 --set eval_freq=0 --out {index}"));
        assert_eq!(desk.json(&format!("{index}/summary.json"))["updates"], updates, "{run}");
        let rates = &desk.logs(&index.to_string())["train/learning_rate"];
        assert!(rates.iter().filter(|rate| !rate.is_empty()).all(|rate| rate.parse::<f64>().unwrap() > 0.0), "{run}");
    }
}

#[test]
fn small_scores_keep_their_figures_and_stored_names_stay_text() {
    let desk = Desk::new();
    desk.run("train dqn CartPole-v1 --steps 10 --out run");
    let mut summary = desk.json("run/summary.json");
    (summary["mean_return"], summary["mean_return_error"]) = (0.0004.into(), 0.00002.into());
    desk.write("run/summary.json", summary.to_string());
    assert!(desk.run("report run --out report.html").contains("0.0004 ± 0.00002"));
    assert!(RunFolder::summary(desk.path("run")).unwrap().unwrap().to_string().contains("0.0004 ± 0.00002"));

    let policy = PolicyFile::open(desk.path("run/policy.safetensors")).unwrap().policy;
    for env in [EnvSpec::named("Cart\u{1b}[2JPole"), EnvSpec::named("CartPole-v1").with_arg("g", "\u{9b}2J")] {
        desk.write("forged.safetensors", policy.to_bytes(&env).unwrap());
        let (_, message) = desk.expect(1, "eval forged.safetensors");
        assert!(message.contains("control characters") && !message.contains(['\u{1b}', '\u{9b}']), "{message:?}");
    }
}
