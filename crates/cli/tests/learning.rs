//! The presets, on ten seeds that they were not tuned on. `cargo xtask test --learning` runs these.

use std::sync::Mutex;

use tallow_cli::{Job, Preset, RunFolder, presets};
use tallow_core::{Seed, mean_and_variance};
use tallow_models::{Modules, PolicyFile};
use tallow_runner::{Ending, Summary, evaluate};

/// One test at a time has the cores, so that the printed times mean something.
static CORES: Mutex<()> = Mutex::new(());

/// Calls `work` with each seed from 0 to 9, one on each core.
fn for_ten_seeds<T: Send>(job: &Job, work: impl Fn(Job) -> T + Sync) -> Vec<T> {
    let _cores = CORES.lock();
    let (seeds, results) = (Mutex::new(0..10), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(|| {
                while let Some(seed) = { seeds.lock().unwrap().next() } {
                    let result = work(job.clone().set("seed", seed).set("threads", 1));
                    results.lock().unwrap().push((seed, result));
                }
            });
        }
    });
    let mut results = results.into_inner().unwrap();
    results.sort_by_key(|(seed, _)| *seed);
    results.into_iter().map(|(_, result)| result).collect()
}

/// The best and the last policy's mean returns over 100 fresh episodes.
fn scores(job: Job) -> (f64, f64, Summary) {
    let mut trainer = job.prepare().unwrap().trainer;
    let (summary, mut env) = (trainer.train().unwrap(), tallow_envs::make(&job.env_spec().unwrap(), 16, 1).unwrap());
    let mut best = PolicyFile::from_bytes(trainer.state().best_policy().unwrap(), &Modules::default()).unwrap().policy;
    let seed = Seed(trainer.state().settings().seed).stream("scoring");
    let [best, last] =
        [&mut best, trainer.policy()].map(|policy| evaluate(policy, &mut env, 100, seed).unwrap().mean_return);
    (best, last, summary)
}

/// Prints a row of results for each job, and requires nine of its ten best policies to reach its goal.
fn reach(goals: impl IntoIterator<Item = (Job, f64)>) {
    let falls_short = |(job, goal): &(Job, f64)| {
        let results = for_ten_seeds(job, scores);
        let describe = |pick: fn(&(f64, f64, Summary)) -> f64| {
            results.iter().map(|result| format!("{:.1}", pick(result))).collect::<Vec<_>>().join(" ")
        };
        let (reached, steps) = (results.iter().filter(|(best, ..)| best >= goal).count(), results[0].2.env_steps);
        let (seconds, _) = mean_and_variance(results.iter().map(|(.., summary)| summary.train_seconds));
        let name = format!("{} {} {}", job.algorithm, job.env, job.settings.to_string().trim());
        println!(
            "{name}| {steps} steps | {seconds:.1} s | {reached} reach {goal} | best {} | last {}",
            describe(|run| run.0),
            describe(|run| run.1)
        );
        reached < 9
    };
    let failures: Vec<_> = goals.into_iter().filter(falls_short).collect();
    assert!(failures.is_empty(), "{failures:?}");
}

fn each(algorithms: &[&str], env: &str, goal: f64) -> Vec<(Job, f64)> {
    algorithms.iter().map(|algorithm| (Job::new(algorithm, env), goal)).collect()
}

#[test]
#[ignore = "slow"]
fn value_based_presets() {
    let prioritized =
        ["proportional", "rank"].map(|replay| (Job::new("dqn", "CartPole-v1").set("replay", replay), 475.0));
    let others = [each(&["dqn"], "Acrobot-v1", -100.0), each(&["dqn"], "MountainCar-v0", -115.0)];
    reach([each(&["dqn", "soft-dqn", "mdqn"], "CartPole-v1", 475.0), prioritized.into(), others.concat()].concat());
}

#[test]
#[ignore = "slow"]
fn presets_with_quantiles() {
    let jobs = [each(&["dqn", "mdqn"], "CartPole-v1", 475.0), each(&["dqn"], "Acrobot-v1", -100.0)].concat();
    reach(jobs.into_iter().map(|(job, goal)| (job.set("quantiles", 16), goal)));
}

#[test]
#[ignore = "slow"]
fn pqn_presets() {
    reach(
        [("CartPole-v1", 475.0), ("Acrobot-v1", -100.0), ("Catch-v0", 0.95)]
            .map(|(env, goal)| (Job::new("pqn", env), goal)),
    );
}

#[test]
#[ignore = "slow"]
fn xqc_presets() {
    reach(
        [("Pendulum-v1", -180.0), ("MountainCarContinuous-v0", 90.0)].map(|(env, goal)| (Job::new("xqc", env), goal)),
    );
}

#[test]
#[ignore = "slow"]
fn policy_gradient_presets() {
    let pendulum = [each(&["ppo"], "Pendulum-v1", -200.0), each(&["a2c"], "Pendulum-v1", -250.0)];
    reach(
        [
            each(&["reinforce", "a2c", "ppo"], "CartPole-v1", 475.0),
            each(&["a2c", "ppo"], "Acrobot-v1", -100.0),
            pendulum.concat(),
        ]
        .concat(),
    );
}

#[test]
#[ignore = "slow"]
fn actor_critic_presets() {
    let pendulum = each(&["sac", "sac-v", "td3"], "Pendulum-v1", -180.0);
    reach(
        [pendulum, each(&["sac", "sac-v"], "CartPole-v1", 475.0), each(&["sac"], "MountainCarContinuous-v0", 90.0)]
            .concat(),
    );
}

#[test]
#[ignore = "slow"]
fn every_discrete_algorithm_learns_catch() {
    reach(each(&["dqn", "soft-dqn", "mdqn", "reinforce", "a2c", "ppo", "sac", "sac-v"], "Catch-v0", 0.95));
}

/// The mean of a logged scalar over a whole run.
fn logged_mean(job: Job, tag: &str) -> f64 {
    let folder = tempfile::tempdir().unwrap();
    job.set("eval_freq", 0).prepare().unwrap().start_in(folder.path()).unwrap().train().unwrap();
    let mut reader = csv::Reader::from_path(folder.path().join(RunFolder::PROGRESS)).unwrap();
    let column = reader.headers().unwrap().iter().position(|name| name == tag).unwrap();
    mean_and_variance(reader.records().filter_map(|row| row.unwrap()[column].parse::<f64>().ok()).collect::<Vec<_>>()).0
}

#[test]
#[ignore = "slow"]
fn textbook_reinforce_solves_cart_pole_and_its_baseline_lowers_the_variance() {
    let job = Job::new("reinforce", "CartPole-v0").preset("textbook");
    let summaries = for_ten_seeds(&job, |job| job.prepare().unwrap().trainer.train().unwrap());
    let solved: Vec<_> =
        summaries.iter().filter(|run| run.ending == Some(Ending::Stopped)).map(|run| run.env_steps).collect();
    let [with, without] = [true, false].map(|baseline| {
        let job = job.clone().set("baseline", baseline).set("steps", 20_000).set("log_freq", 40);
        mean_and_variance(for_ten_seeds(&job, |job| logged_mean(job, "train/grad_variance"))).0
    });
    println!(
        "textbook REINFORCE solved at steps {solved:?}; gradient variance {with:.5} with the baseline, {without:.5} without"
    );
    assert!(solved.len() >= 9 && with < 0.5 * without);
}

#[test]
#[ignore = "slow"]
fn munchausen_widens_the_action_gap_on_cart_pole() {
    let is_munchausens =
        |preset: &&Preset| preset.algorithms.contains(&"mdqn".into()) && preset.envs[0] == "CartPole-v1";
    let settings = &presets().iter().find(is_munchausens).unwrap().settings;
    let [plain, wide] = ["dqn", "mdqn"].map(|algorithm| {
        let job = Job::new(algorithm, "CartPole-v1").preset("none").config(settings.clone()).unwrap();
        let job = job.set("steps", 20_000).set("log_freq", 100);
        mean_and_variance(for_ten_seeds(&job, |job| logged_mean(job, "train/action_gap"))).0
    });
    println!("mean action gap: DQN {plain:.3}, Munchausen DQN {wide:.3}");
    assert!(wide > plain);
}
