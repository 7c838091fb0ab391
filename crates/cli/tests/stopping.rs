//! The rules that stop a run early.

mod support;

use support::Desk;

const TRAIN: &str = "train a2c CartPole-v1 --preset none --threads 1 --set net_arch=[16] --set eval_freq=200";
/// Every episode then scores 3.
const FLAT: &str = "--env-arg max_episode_steps=3";

/// The steps that a run has taken, and the rule that stopped it.
fn end_of(desk: &Desk, run: &str) -> (u64, String) {
    let summary = desk.json(&format!("{run}/summary.json"));
    (summary["env_steps"].as_u64().unwrap(), summary["stopped_by"].as_str().unwrap_or_default().into())
}

#[test]
fn a_run_stops_at_the_first_evaluation_that_reaches_its_goal_and_extends_exactly() {
    let desk = Desk::new();
    desk.run(&format!("{TRAIN} --steps 3000 --set log_freq=200 --out whole"));
    let scores: Vec<f64> = desk.logs("whole")["eval/mean_reward"].iter().map(|score| score.parse().unwrap()).collect();
    let goal = scores[..10].iter().copied().fold(0.0, f64::max) - 0.01;
    let step = 200 * (1 + scores.iter().position(|score| *score >= goal).unwrap() as u64);

    let printed = desk.run(&format!("{TRAIN} --steps 3000 --set log_freq=200 --set stop_eval_return={goal} --out run"));
    assert!(printed.contains("reached stop_eval_return"), "{printed}");
    assert_eq!(end_of(&desk, "run"), (step, "stop_eval_return".into()));
    desk.run("resume run --steps 3000");
    assert_eq!(end_of(&desk, "run"), (3000, String::new()));
    desk.assert_same_run("whole", "run");
}

#[test]
fn a_tie_is_no_new_best_and_patience_carries_over_or_starts_afresh() {
    let desk = Desk::new();
    desk.run(&format!("{TRAIN} {FLAT} --steps 400 --set stop_patience=3 --out run"));
    for step in [800, 1400] {
        desk.run("resume run --steps 5000");
        assert_eq!(end_of(&desk, "run"), (step, "stop_patience".into()));
    }
}

#[test]
fn time_stops_a_run_once() {
    let desk = Desk::new();
    desk.run(&format!("{TRAIN} --steps 1e9 --set stop_seconds=1e-9 --out run"));
    assert_eq!(end_of(&desk, "run"), (1, "stop_seconds".into()));
    desk.run("resume run --steps 300");
    assert_eq!(end_of(&desk, "run"), (300, String::new()));
}

#[test]
fn a_rule_that_cannot_work_is_refused() {
    let desk = Desk::new();
    for setting in ["stop_patience=0", "stop_seconds=0", "stop_seconds=nan", "stop_eval_return=inf"] {
        desk.refuse(2, &format!("{TRAIN} --set {setting}"), setting.split('=').next().unwrap());
    }
    desk.refuse(2, &format!("{TRAIN} --set stop_patience=2 --set eval_freq=0"), "`eval_freq`");
}

#[test]
fn a_run_that_has_learned_nothing_says_so() {
    let desk = Desk::new();
    let (_, message) = desk
        .expect(0, &format!("{TRAIN} --steps 30000 --set eval_freq=1e5 --set learning_rate=1e-12 --seed 2 --out run"));
    assert!(message.contains("warning: the policy is no better than random play"), "{message}");
    assert_eq!(desk.json("run/summary.json")["findings"][0]["rival"], "random");
}
