//! Native environments with structured observations and actions, masks and reports.

mod support;

use support::Desk;
use support::quiz::Quiz;
use tallow_cli::*;

/// Each algorithm that takes discrete actions, with settings that learn the quiz quickly, and whether it takes mixed ones.
fn jobs() -> Vec<(Job, bool)> {
    let off_policy = "learning_starts = 500\nbatch_size = 32\ntrain_freq = 1\nsteps = 8_000\nwarm_up_repetition = 0.5";
    let (dqn, sac) = ("target_update_interval = 100", "initial_ent_coef = 0.02");
    let all = [
        ("dqn", format!("{off_policy}\n{dqn}\ndouble = true\ndueling = true\nreplay = 'rank'")),
        ("dqn", format!("{off_policy}\n{dqn}\nquantiles = 4\nn_steps = 2")),
        ("soft-dqn", format!("{off_policy}\n{dqn}\nnormalize = true")),
        ("mdqn", format!("{off_policy}\n{dqn}\ntemperature = 0.01")),
        ("sac", format!("{off_policy}\n{sac}\nn_steps = 2\nnet_arch = {{pi = [16], qf = [32]}}")),
        ("sac-v", format!("{off_policy}\nent_coef = 0.02\nlayer_norm = true")),
        ("pqn", "steps = 30_000\nn_steps = 25\nbatch_size = 32".into()),
        ("reinforce", "steps = 60_000\nbatch_size = 64".into()),
        ("a2c", "steps = 60_000\nnormalize = true\nnormalize_advantage = true\nn_steps = 16".into()),
        ("ppo", "steps = 30_000\nn_steps = 50\nn_epochs = 3\nactivation = 'silu'".into()),
    ];
    let job = |(algorithm, settings): (&str, String)| {
        let job =
            Job::new(algorithm, "Quiz").preset("none").set("n_envs", 4).set("gamma", 0.3).set("learning_rate", 2e-3);
        let job = job.set("net_arch", [32]).set("features_dim", 16).config(settings.parse().unwrap()).unwrap();
        (job, ["reinforce", "a2c", "ppo"].contains(&algorithm))
    };
    all.map(job).into()
}

fn prepare(job: &Job, quiz: &Quiz) -> Result<Prepared> {
    job.prepare_on(|lanes| Serial::new(lanes, || quiz.clone()))
}

#[test]
fn each_algorithm_learns_what_only_a_stack_shows_and_its_policy_file_stacks_for_itself() {
    for (job, is_mixed) in jobs() {
        let (quiz, desk) = (Quiz { is_mixed, is_delayed: true, ..Quiz::default() }, Desk::new());
        let summary = prepare(&job.clone().set("frame_stack", 2), &quiz)
            .unwrap()
            .start_in(desk.path("run"))
            .unwrap()
            .train()
            .unwrap();
        let mut policy = PolicyFile::open(desk.path("run/best.safetensors")).unwrap().policy;
        let scores = evaluate(&mut policy, &mut Serial::new(3, || quiz.clone()).unwrap(), 100, Seed(1)).unwrap();
        assert!(scores.mean_return > 0.9 && summary.best_success_rate > Some(0.5), "{}: {summary:?}", job.algorithm);
        assert_eq!(scores.reported.info["right answers"], (800.0 * scores.mean_return).round() / 100.0);
    }
    let (job, quiz) = (jobs().remove(0).0, Quiz { is_delayed: true, ..Quiz::default() });
    assert!(prepare(&job, &quiz).unwrap().trainer.train().unwrap().mean_return < Some(0.75), "without a stack");
}

#[test]
fn a_recurrent_policy_learns_what_only_its_memory_shows_and_its_file_remembers_for_itself() {
    for ((job, is_mixed), cell) in jobs().split_off(8).into_iter().zip(["gru", "lstm"]) {
        let (quiz, desk) = (Quiz { is_mixed, is_delayed: true, ..Quiz::default() }, Desk::new());
        let job = job.set("recurrent", cell).set("recurrent_size", 32).set("steps", 80_000).set("learning_rate", 4e-3);
        prepare(&job, &quiz).unwrap().start_in(desk.path("run")).unwrap().train().unwrap();
        let mut policy = PolicyFile::open(desk.path("run/best.safetensors")).unwrap().policy;
        let scores = evaluate(&mut policy, &mut Serial::new(3, || quiz.clone()).unwrap(), 100, Seed(1)).unwrap();
        assert!(scores.mean_return > 0.9, "{cell}: {scores:?}");
    }
}

#[test]
fn a_run_resumes_to_the_same_bytes_on_any_threads() {
    for ((job, is_mixed), frames) in jobs().into_iter().zip([3, 1, 2].into_iter().cycle()) {
        let (quiz, desk) = (Quiz { is_mixed, ..Quiz::default() }, Desk::new());
        let job = job
            .set("steps", 1_500)
            .set("eval_freq", 500)
            .set("log_freq", 100)
            .set("frame_stack", frames)
            .set("features_dim", 300);
        prepare(&job.clone().set("threads", 1), &quiz).unwrap().start_in(desk.path("whole")).unwrap().train().unwrap();
        for pause in [8, 708, u64::MAX] {
            let mut trainer =
                prepare(&job.clone().set("threads", 3), &quiz).unwrap().resume_in(desk.path("broken")).unwrap();
            trainer.train_until(pause).unwrap();
            trainer.checkpoint().unwrap();
        }
        desk.assert_same_run("whole", "broken");
        let logs = desk.logs("whole");
        for tag in ["rollout/success_rate", "eval/success_rate", "info/right answers", "eval/info/right answers"] {
            assert!(logs.contains_key(tag), "{tag}");
        }
    }
}

#[test]
fn an_algorithm_that_does_not_fit_names_those_that_do() {
    let refusal = |algorithm, is_mixed| {
        prepare(&Job::new(algorithm, "Quiz"), &Quiz { is_mixed, ..Quiz::default() }).unwrap_err().to_string()
    };
    for algorithm in ["dqn", "mdqn", "pqn", "sac", "sac-v", "td3", "xqc"] {
        assert!(refusal(algorithm, true).ends_with("try ppo, a2c or reinforce"), "{algorithm}");
    }
    assert!(refusal("td3", false).ends_with("are multi-discrete([3, 3]); try dqn, ppo or sac"));
}

#[test]
fn a_state_with_no_legal_action_is_an_error_that_names_the_part_and_the_step() {
    for (job, _) in jobs() {
        let mut coach = job.set("n_envs", 1).prepare_coach(&Quiz::default().spaces()).unwrap().trainer;
        let error = coach.act(Obs::new(&[0., 0., 0., 0., 1., 1., 1., 0., 0., 0.], &[0; 12])).unwrap_err().to_string();
        assert!(
            error.contains("at step 1: there is no legal action") && error.contains("value 1 of the action"),
            "{error}"
        );
    }
}

#[test]
fn a_stack_of_vectors_stores_each_frame_once() {
    let (desk, spaces) = (Desk::new(), Spaces::new(Space::bounded(100, 0.0, 1e4), Space::Discrete(2)));
    let job =
        Job::new("dqn", "Count").preset("none").set("frame_stack", 8).set("net_arch", [1]).set("learning_starts", 1e6);
    let mut coach = job.prepare_coach(&spaces).unwrap().start_in(desk.path("run")).unwrap();
    for step in 0..1_000 {
        coach.act(&[step as f32; 100]).unwrap();
        coach.record(&[step as f32 + 1.0; 100], &[Outcome::new(0.0, false)]).unwrap();
    }
    coach.checkpoint().unwrap();
    let bytes = desk.read("run/checkpoint/state.bin").len();
    assert!((400_000..550_000).contains(&bytes), "{bytes}");
}

#[test]
fn reported_keys_are_limited_and_stay_text() {
    let (desk, spaces) = (Desk::new(), Spaces::new(Space::Discrete(1), Space::Discrete(1)));
    let mut coach = Job::new("a2c", "Odd")
        .set("steps", 400)
        .set("log_freq", 100)
        .prepare_coach(&spaces)
        .unwrap()
        .start_in(desk.path("run"))
        .unwrap();
    for episode in 0..400 {
        coach.act(&[0.0]).unwrap();
        let report = coach.report(0);
        report.record("=1+1,\"<script>\n", episode);
        report.record(&format!("order {episode}"), 1);
        report.record("broken", f64::NAN);
        // An episode that does not say has not succeeded.
        (episode % 4 == 0).then(|| report.record("is_success", true));
        coach.record(&[0.0], &[Outcome::new(0.0, true)]).unwrap();
    }
    assert_eq!(coach.state().take_notices(), ["the environment reports over 256 numbers; only the first are logged"]);
    let logs = desk.logs("run");
    assert_eq!(logs["info/=1+1,\"<script> "], ["49.5", "149.5", "249.5", "349.5"]);
    assert_eq!(logs["rollout/success_rate"], ["0.25"; 4]);
    assert_eq!(logs.keys().filter(|tag| tag.starts_with("info/")).count(), 255);
    desk.run("report run --out page.html");
    assert!(desk.text("page.html").contains("&lt;script&gt;") && !desk.text("page.html").contains("<script>"));
}

#[test]
fn the_best_policy_is_chosen_on_the_evaluation_environment_and_can_be_sampled() {
    let desk = Desk::new();
    let train = "train ppo CartPole-v1 --preset none --steps 4096 --env-arg max_episode_steps=300";
    desk.run(&format!("{train} --eval-env-arg max_episode_steps=5 --out run"));
    assert_eq!(desk.json("run/summary.json")["best_return"], 5.0);
    desk.run("train --config run/config.toml --out again");
    desk.assert_same_run("run", "again");
    desk.refuse(2, &format!("{train} --eval-env Acrobot-v1"), "the evaluation environment cannot be used");
    desk.refuse(2, &format!("{train} --wrapper a:B"), "`gym:`");

    let scores = |flags| desk.scores(&format!("run/best.safetensors --episodes 20 {flags}"));
    assert_eq!(scores("--stochastic --threads 1"), scores("--stochastic --threads 3"));
    assert!(scores("--stochastic")["mean_return"].as_f64() < scores("")["mean_return"].as_f64());
}
