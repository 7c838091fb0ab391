//! The loop, with an agent that only keeps count.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tallow_core::{Action, Env, Obs, Outcome, Persist, Rng, Space, Spaces, Steps};
use tallow_envs::{Probe, Serial, TimeLimit};
use tallow_runner::*;

/// Always takes action 0. Its policy file is its count of steps.
struct Clerk {
    spaces: Spaces,
    steps: u64,
    has_file: bool,
    cuts: Arc<Mutex<Vec<u64>>>,
}

impl Clerk {
    fn new(env: &impl VecEnv) -> Self {
        Self { spaces: env.spaces().clone(), steps: 0, has_file: true, cuts: Arc::default() }
    }
}

impl Policy for Clerk {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn act(&mut self, _: Obs, actions: &mut [f32]) -> Result<()> {
        actions.fill(0.0);
        Ok(())
    }

    fn to_bytes(&self, _: &EnvSpec) -> Result<Vec<u8>> {
        if self.has_file { Ok(self.steps.to_string().into()) } else { Err(Error::Unsupported("no file".into())) }
    }
}

impl Agent for Clerk {
    fn policy(&mut self) -> &mut dyn Policy {
        self
    }

    fn explore(&mut self, obs: Obs, _: Progress, actions: &mut [f32]) -> Result<()> {
        self.act(obs, actions)
    }

    fn learn(&mut self, steps: &Steps, _: Progress) -> Result<()> {
        self.steps += steps.reward.len() as u64;
        if steps.reward[0] < 0.0 { Err(Error::other("the clerk resigned")) } else { Ok(()) }
    }

    fn truncate_episodes(&mut self) -> Result<()> {
        self.cuts.lock().unwrap().push(self.steps);
        Ok(())
    }

    fn updates(&self) -> u64 {
        0
    }

    fn report(&mut self, _: &mut Metrics) {}
}

impl Persist for Clerk {
    fn persist(&mut self, archive: &mut Archive) -> Result<()> {
        archive.value("steps", &mut self.steps)
    }
}

/// Plays out `script(steps so far)`: an observation, a reward, and whether the episode ends. It cannot save its state.
struct Scripted<F>(u32, F);

impl<F: Fn(u32) -> (f32, f32, bool) + Send + 'static> Env for Scripted<F> {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::bounded(1, 0.0, 4.0), Space::Discrete(2))
    }

    fn reset(&mut self, _: &mut Rng) {}

    fn step(&mut self, _: Action, _: &mut Rng) -> Outcome {
        self.0 += 1;
        let (_, reward, terminated) = self.1(self.0);
        Outcome::new(reward, terminated)
    }

    fn observe(&self, obs: &mut [f32]) {
        obs[0] = self.1(self.0).0;
    }
}

fn trainer(env: impl VecEnv + 'static, settings: RunSettings, folder: &tempfile::TempDir) -> Trainer {
    let agent = Clerk::new(&env);
    Trainer::new(env, agent, settings).unwrap().in_folder(RunFolder::open_or_create(folder.path()).unwrap()).unwrap()
}

fn checkpointing(interval: u64) -> RunSettings {
    let mut settings = RunSettings::new(99, 0);
    settings.checkpoint_freq = interval.into();
    settings
}

fn read(folder: &tempfile::TempDir, name: &str) -> String {
    std::fs::read_to_string(folder.path().join(name)).unwrap()
}

#[test]
fn periodic_work_fires_on_crossing_and_the_best_policy_is_kept() {
    let folder = tempfile::tempdir().unwrap();
    let mut settings = RunSettings::new(35, 0);
    // A clerk cannot be opened again, so each new best one is scored at once, on an episode for every ten steps.
    (settings.eval_freq, settings.eval_episodes, settings.log_freq) = (10, 1, 20);
    let judge = Serial::new(1, || {
        Scripted(0, |step| (0.0, [0.0, 1.0, 1.5, 5.0, 4.5, 4.5, 2.0, 3.0, 3.5, 3.5, 3.5][step as usize], true))
    })
    .unwrap();
    let mut trainer = trainer(Serial::new(3, Probe::counter).unwrap(), settings, &folder).evaluate_on(judge).unwrap();
    let summary = trainer.train().unwrap();
    assert_eq!((summary.env_steps, summary.episodes, summary.recent_return), (36, 9, Some(10.0)));
    assert_eq!((summary.mean_return, summary.best_return, summary.best_env_steps), (Some(3.5), Some(4.5), Some(21)));
    assert_eq!([RunFolder::BEST, RunFolder::POLICY].map(|name| read(&folder, name)), ["21", "36"]);
    let steps: Vec<_> = read(&folder, RunFolder::PROGRESS).lines().skip(1).map(|line| line[..2].to_string()).collect();
    assert_eq!(steps, ["12", "21", "30", "36"]);
    assert!(!trainer.step().unwrap());
}

#[test]
fn an_observer_can_log_and_stop() {
    let folder = tempfile::tempdir().unwrap();
    let observer = |run: &mut Run| {
        if run.progress().env_steps == 7 {
            run.row.record("my/scalar", 0.25);
            run.stop();
        }
        Ok(())
    };
    let summary = trainer(Serial::new(1, Probe::counter).unwrap(), RunSettings::new(99, 0), &folder)
        .observed_by(observer)
        .train()
        .unwrap();
    assert_eq!((summary.ending, summary.env_steps), (Some(Ending::Stopped), 7));
    assert!(read(&folder, RunFolder::PROGRESS).starts_with("time/total_timesteps,my/scalar,"));
}

#[test]
fn evaluation_does_not_favour_short_episodes_and_always_ends() {
    let mut lengths = [1, 9].into_iter();
    let mut env = Serial::new(2, || {
        let length = lengths.next().unwrap();
        Scripted(0, move |steps| (0.0, 1.0, steps % length == 0))
    })
    .unwrap();
    let scores = evaluate(&mut Clerk::new(&env), &mut env, 4, Seed(0)).unwrap();
    assert_eq!((scores.mean_return, scores.std_return), (5.0, 4.0));

    // An episode that has been cut off is not scored again when it really ends.
    let mut long = Serial::new(1, || TimeLimit::new(Scripted(0, |_| (0.0, 1.0, false)), 108_010)).unwrap();
    let scores = evaluate(&mut Clerk::new(&long), &mut long, 2, Seed(0)).unwrap();
    assert_eq!((scores.returns, scores.cut_episodes), (vec![108_000.0; 2], 2));
}

#[test]
fn a_value_that_is_not_finite_is_an_error_that_the_agent_never_sees() {
    for (obs, reward, place) in [(f32::NAN, 0.0, "observation"), (0.0, f32::INFINITY, "reward")] {
        let folder = tempfile::tempdir().unwrap();
        let env = Serial::new(1, || {
            Scripted(0, move |steps| if steps == 7 { (obs, reward, false) } else { (0.0, 0.0, false) })
        })
        .unwrap();
        let mut trainer = trainer(env, checkpointing(5), &folder);
        assert_eq!(
            trainer.train().unwrap_err().to_string(),
            format!("at step 7: the {place} of environment 0 is NaN or infinite")
        );
        assert_eq!(read(&folder, RunFolder::POLICY), "5");
        trainer.checkpoint().unwrap();
        assert_eq!(read(&folder, RunFolder::POLICY), "6");
    }
}

#[test]
fn an_environment_without_state_resumes_with_a_truncation() {
    let folder = tempfile::tempdir().unwrap();
    let make = || Serial::new(1, || Scripted(0, |_| (0.0, 1.0, false))).unwrap();
    let mut first = trainer(make(), RunSettings::new(9, 0), &folder);
    (0..4).for_each(|_| assert!(first.step().unwrap()));
    first.checkpoint().unwrap();
    assert!(RunFolder::open_or_create(folder.path()).is_err());
    drop(first);

    let agent = Clerk::new(&make());
    let cuts = agent.cuts.clone();
    let mut second = Trainer::new(make(), agent, RunSettings::new(9, 0))
        .unwrap()
        .in_folder(RunFolder::open_or_create(folder.path()).unwrap())
        .unwrap();
    second.train().unwrap();
    assert!(second.state().restarted_episodes() && second.state().agent::<Clerk>().is_some());
    assert_eq!((cuts.lock().unwrap().clone(), read(&folder, RunFolder::POLICY)), (vec![4], "9".into()));
}

/// Counts steps, and stops the run at the tenth.
struct Tally(u64);

impl Observer for Tally {
    fn after_step(&mut self, run: &mut Run) -> Result<()> {
        self.0 += 1;
        if self.0 == 10 {
            run.stop();
        }
        Ok(())
    }

    fn persist(&mut self, archive: &mut Archive) -> Result<()> {
        archive.value("tally", &mut self.0)
    }
}

#[test]
fn an_interruption_always_checkpoints_and_an_observer_added_late_gets_its_state() {
    let (folder, settings) = (tempfile::tempdir().unwrap(), checkpointing(0));
    let make = || trainer(Serial::new(1, Probe::counter).unwrap(), settings.clone(), &folder);
    let summary = make().observed_by(Tally(0)).interrupted_by(Arc::new(true.into())).train().unwrap();
    assert_eq!((summary.ending, summary.env_steps), (Some(Ending::Interrupted), 1));

    let mut resumed = make();
    resumed.restore().unwrap();
    assert_eq!(resumed.progress().env_steps, 1);
    assert_eq!(resumed.observed_by(Tally(0)).train().unwrap().env_steps, 10);
}

/// Keeps the step and the evaluation of each row.
struct Reader(Arc<Mutex<Vec<[Option<f64>; 2]>>>);

impl Observer for Reader {
    fn after_step(&mut self, _: &mut Run) -> Result<()> {
        Ok(())
    }

    fn after_row(&mut self, run: &Run) -> Result<()> {
        self.0.lock().unwrap().push(["time/total_timesteps", "eval/mean_reward"].map(|tag| run.row.get(tag)));
        Ok(())
    }
}

#[test]
fn without_a_folder_the_rows_the_agent_and_the_policy_are_still_at_hand() {
    let (make, rows) = (|| Serial::new(1, Probe::counter).unwrap(), Arc::default());
    let agent: Box<dyn Agent> = Box::new(Clerk::new(&make()));
    let trainer = Trainer::new(make(), agent, RunSettings::new(1_500, 0)).unwrap();
    let mut trainer = trainer.evaluate_on(make()).unwrap().observed_by(Reader(Arc::clone(&rows)));
    trainer.train().unwrap();
    assert_eq!(*rows.lock().unwrap(), [[Some(1_000.0), None], [Some(1_500.0), Some(10.0)]]);
    assert_eq!(trainer.state().agent::<Clerk>().unwrap().steps, 1_500);

    let folder = tempfile::tempdir().unwrap();
    trainer.save_policy(folder.path().join("mine")).unwrap();
    assert_eq!(read(&folder, "mine"), "1500");
    assert!(trainer.in_folder(RunFolder::open_or_create(folder.path()).unwrap()).is_err());
}

/// Ends an episode with every step, and never reports one.
struct Forgetful(Spaces);

impl VecEnv for Forgetful {
    fn spaces(&self) -> &Spaces {
        &self.0
    }

    fn lanes(&self) -> usize {
        1
    }

    fn reset(&mut self, _: Seed) -> Result<()> {
        Ok(())
    }

    fn obs(&self) -> Obs<'_> {
        Obs::Floats(&[0.0])
    }

    fn step<'a>(&'a mut self, actions: &'a [f32]) -> Result<Steps<'a>> {
        Ok(Steps::new(&[0.0], actions, &[1.0], &[0.0], &[Status::Terminated]))
    }
}

#[test]
fn an_environment_that_reports_no_episodes_is_refused() {
    let mut env = Forgetful(Probe::counter().spaces());
    let mut agent = Clerk::new(&env);
    let in_evaluation = evaluate(&mut agent, &mut env, 1, Seed(0)).unwrap_err();
    let in_training = Trainer::new(env, agent, RunSettings::new(9, 0)).unwrap().train().unwrap_err();
    assert!([in_evaluation, in_training].iter().all(|error| error.to_string().contains("with_episodes")));
}

#[test]
fn after_an_error_from_the_environment_new_episodes_start() {
    let folder = tempfile::tempdir().unwrap();
    let env =
        Serial::new(1, || Scripted(0, |steps| (0.0, if steps == 7 { f32::NAN } else { 1.0 }, steps == 10))).unwrap();
    let mut trainer = trainer(env, RunSettings::new(12, 0), &folder);
    assert!(trainer.train().is_err() && trainer.progress().env_steps == 6);
    let summary = trainer.train().unwrap();
    assert_eq!((summary.env_steps, summary.episodes, summary.recent_return), (12, 1, Some(3.0)));
    assert_eq!(*trainer.state().agent::<Clerk>().unwrap().cuts.lock().unwrap(), [0, 6]);
}

#[test]
fn an_observers_error_costs_no_step_row_or_file() {
    let (folder, mut settings) = (tempfile::tempdir().unwrap(), RunSettings::new(20, 0));
    settings.log_freq = 10;
    let fussy = |run: &mut Run| if run.is_due(10) { Err(Error::other("not now")) } else { Ok(()) };
    let mut trainer = trainer(Serial::new(1, Probe::counter).unwrap(), settings, &folder).observed_by(fussy);
    for step in [10, 20] {
        assert_eq!(trainer.train().unwrap_err().to_string(), format!("at step {step}: not now"));
    }
    assert_eq!(trainer.train().unwrap(), RunFolder::summary(folder.path()).unwrap().unwrap());
    assert_eq!(
        (read(&folder, RunFolder::PROGRESS).lines().count(), read(&folder, RunFolder::POLICY)),
        (3, "20".into())
    );
    assert_eq!(*trainer.state().agent::<Clerk>().unwrap().cuts.lock().unwrap(), [0]);
}

#[test]
fn an_agent_that_failed_is_never_saved() {
    let folder = tempfile::tempdir().unwrap();
    let env = Serial::new(1, || Scripted(0, |steps| (0.0, if steps == 7 { -1.0 } else { 0.0 }, false))).unwrap();
    let mut trainer = trainer(env, checkpointing(5), &folder);
    assert!(trainer.train().is_err() && trainer.step().is_err() && trainer.checkpoint().is_err());
    assert_eq!(read(&folder, RunFolder::POLICY), "5");
}

#[test]
fn a_run_pauses_goes_on_after_an_interruption_and_remembers_its_extension() {
    let (folder, flag) = (tempfile::tempdir().unwrap(), Arc::new(AtomicBool::new(false)));
    let make = || trainer(Serial::new(2, Probe::counter).unwrap(), RunSettings::new(20, 0), &folder);
    let mut first = make().interrupted_by(flag.clone());
    let paused = first.train_until(5).unwrap();
    assert_eq!((paused.env_steps, paused.ending, first.summary().train_seconds), (6, None, paused.train_seconds));
    flag.store(true, Ordering::Relaxed);
    assert_eq!([(); 2].map(|()| first.train().unwrap().env_steps), [8, 8]);
    flag.store(false, Ordering::Relaxed);
    assert_eq!(first.train().unwrap().ending, Some(Ending::Completed));

    first.extend(10).unwrap();
    first.train_until(24).unwrap();
    assert!(RunFolder::summary(folder.path()).unwrap().is_none());
    first.checkpoint().unwrap();
    let parts = first.into_parts();
    let clerk = (parts.agent as Box<dyn std::any::Any>).downcast::<Clerk>().unwrap();
    assert_eq!((clerk.steps, clerk.cuts.lock().unwrap().len(), parts.env.lanes()), (24, 1, 2));
    drop(parts.folder);
    assert_eq!(make().train().unwrap().env_steps, 30);
}

#[test]
fn a_coach_keeps_the_score_and_resumes_with_new_episodes() {
    let folder = tempfile::tempdir().unwrap();
    let make = || {
        let coach = Coach::hosted(Clerk::new(&Serial::new(1, Probe::counter).unwrap()), 2, RunSettings::new(12, 0));
        coach.unwrap().in_folder(RunFolder::open_or_create(folder.path()).unwrap()).unwrap()
    };
    let play = |coach: &mut Coach, ends: bool| {
        assert_eq!(coach.act(&[0.0, 1.0]).unwrap(), [0.0; 2]);
        coach.record(&[1.0, 2.0], &[Outcome::new(1.0, false), Outcome::new(2.0, ends)]).unwrap()
    };
    let mut coach = make();
    assert!(coach.record(&[1.0, 2.0], &[Outcome::new(1.0, false); 2]).is_err() && coach.act(&[0.0]).is_err());
    assert_eq!([false, true, false].map(|ends| play(&mut coach, ends)), [true; 3]);
    coach.checkpoint().unwrap();
    drop(coach);

    let mut coach = make();
    assert_eq!([true, false, false, true].map(|ends| play(&mut coach, ends)), [true, true, false, false]);
    let summary = RunFolder::summary(folder.path()).unwrap().unwrap();
    assert_eq!((summary.env_steps, summary.episodes, summary.recent_return), (12, 2, Some(3.0)));
    assert_eq!(*coach.state().agent::<Clerk>().unwrap().cuts.lock().unwrap(), [6]);
}

#[test]
fn an_agent_whose_policy_has_no_file_trains_is_scored_and_resumes() {
    let (folder, make) = (tempfile::tempdir().unwrap(), || Serial::new(1, Probe::counter).unwrap());
    for steps in [20, 40] {
        let trainer =
            Trainer::new(make(), Clerk { has_file: false, ..Clerk::new(&make()) }, RunSettings::new(steps, 0));
        let trainer = trainer.unwrap().evaluate_on(make()).unwrap();
        let mut trainer = trainer.in_folder(RunFolder::open_or_create(folder.path()).unwrap()).unwrap();
        assert_eq!(trainer.train().unwrap().best_return, Some(10.0));
        assert_eq!(trainer.state().agent::<Clerk>().unwrap().steps, steps);
    }
    assert!(!folder.path().join(RunFolder::POLICY).exists());
}
