//! What an agent does around its learner's updates, and what it refuses.

mod support;

use serde_json::json;
use support::settings;
use tallow_algorithms::models::{Network, Tensor, values};
use tallow_algorithms::off_policy::{Batch, Explorer, Learner, OffPolicy, OffPolicySettings};
use tallow_algorithms::*;
use tallow_envs::{Env, Probe, Serial};

/// Reports each reward as its TD error, and keeps the last batch's rewards and weights.
struct Spy(Network, Vec<(f32, f32)>);

impl Learner for Spy {
    fn actor(&self) -> &Network {
        &self.0
    }

    fn explore(&self, _: &[f32], _: Explorer, _: &mut [f32]) {}

    fn update(&mut self, batch: &Batch, _: &mut Context) -> Result<Tensor> {
        self.1 = values(&batch.reward)?.into_iter().zip(values(&batch.weight)?).collect();
        Ok(batch.reward.clone())
    }
}

impl Persist for Spy {
    fn persist(&mut self, _: &mut Archive) -> tallow_envs::Result<()> {
        Ok(())
    }
}

fn spy(settings: &OffPolicySettings) -> OffPolicy<Spy> {
    let shape = NetworkSettings::new(&[], Activation::Relu);
    let spy = |setup: &mut Setup| {
        Ok(Spy(
            setup.network(shape.architecture(&setup.spaces.obs, 0, &[("q", 2)])?, &models::Init::Uniform)?,
            Vec::new(),
        ))
    };

    OffPolicy::new(Setup::for_spaces(&Probe::bandit().spaces(), 2, 0), settings, &shape, spy).unwrap()
}

#[test]
fn an_update_draws_every_step_but_the_one_that_it_runs_beside() {
    let mut settings = OffPolicySettings::default();
    settings.learning_starts = 0;
    let (mut agent, mut progress, mut actions) = (spy(&settings), Progress::start(100), [0.0; 2]);
    for (reward, is_ahead) in [(1.0, false), (2.0, true), (3.0, false), (4.0, true)] {
        agent.explore(Obs::Floats(&[0.0; 2]), progress, &mut actions).unwrap();
        progress.advance(2);
        is_ahead.then(|| agent.update_ahead(progress)).transpose().unwrap();
        agent
            .learn(&Steps::new(&[0.0; 2], &actions, &[reward; 2], &[0.0; 2], &[Status::Terminated; 2]), progress)
            .unwrap();
        let newest = agent.learner().1.iter().fold(0.0, |newest, (reward, _)| reward.max(newest));
        assert_eq!((newest, agent.updates() as f32), (reward - 1.0, reward - 1.0));
    }
}

#[test]
fn priorities_are_unsigned_errors_and_beta_rises_to_one() {
    for (total_steps, beta) in [(2, 1.0), (4, 0.7)] {
        let mut settings = OffPolicySettings::default();
        (settings.replay, settings.priority_exponent) = (Sampling::Proportional, 1.0);
        (settings.learning_starts, settings.gradient_steps, settings.batch_size) = (0, 2, 300);
        let mut agent = spy(&settings);
        let (mut progress, mut actions) = (Progress::start(total_steps), [0.0; 2]);
        agent.explore(Obs::Floats(&[0.0; 2]), progress, &mut actions).unwrap();
        progress.advance(2);
        agent.record(&Steps::new(&[0.0; 2], &actions, &[1.0, -2.0], &[0.0; 2], &[Status::Terminated; 2])).unwrap();
        agent.update(progress).unwrap();
        let of_second: Vec<_> = agent.learner().1.iter().filter(|(reward, _)| *reward == -2.0).collect();
        assert!(
            of_second.len().abs_diff(200) <= 1 && (of_second[0].1 - 0.5_f32.powf(beta)).abs() < 1e-5,
            "{of_second:?}"
        );
    }
}

#[test]
fn warm_up_actions_repeat_as_often_as_asked() {
    for (repetition, changes) in [(0.0, 0.5), (0.9, 0.05)] {
        let settings: DqnSettings = settings(&[json!({"warm_up_repetition": repetition})]);
        let mut agent = settings.build(Setup::for_spaces(&Probe::bandit().spaces(), 10_000, 0)).unwrap();
        let mut progress = Progress::start(9);
        let [first, second] = [(); 2].map(|()| {
            let mut actions = vec![0.0; 10_000];
            agent.explore(Obs::Floats(&[0.0; 10_000]), progress, &mut actions).unwrap();
            progress.advance(1);
            actions
        });
        let changed = first.iter().zip(&second).filter(|(first, second)| first != second).count();
        assert!((changed as f64 / 1e4 - changes).abs() < 0.02 && (first.iter().sum::<f32>() / 1e4 - 0.5).abs() < 0.02);
    }
}

#[test]
fn steps_of_other_actions_than_the_explored_ones_are_refused() {
    fn check<A: Algorithm>() {
        let mut env = Serial::new(1, Probe::bandit).unwrap();
        let (mut agent, mut action) = (A::default().build(Setup::new(&env, 0)).unwrap(), [0.0]);
        agent.explore(env.obs(), Progress::start(9), &mut action).unwrap();
        let refusal = agent.learn(&env.step(&[1.0 - action[0]]).unwrap(), Progress::start(9)).unwrap_err();
        assert!(refusal.to_string().contains("`explore` last wrote"));
    }
    check::<DqnSettings>();
    check::<PpoSettings>();
}

#[test]
fn networks_that_would_start_equal_or_be_misread_are_refused() {
    let (spaces, shape) = (Probe::bandit().spaces(), NetworkSettings::new(&[], Activation::Relu));
    let network = |setup: &mut Setup, outputs| {
        setup.network(shape.architecture(&spaces.obs, 0, &[("q", outputs)])?, &models::Init::Uniform)
    };
    let mut setup = Setup::for_spaces(&spaces, 1, 0);
    network(&mut setup, 2).unwrap();
    assert!(network(&mut setup, 2).unwrap_err().to_string().contains("would start equal"));

    let quantiles = |setup: &mut Setup| Ok(Spy(network(setup, 2 * 51)?, Vec::new()));
    let refusal = OffPolicy::new(Setup::for_spaces(&spaces, 1, 0), &Default::default(), &shape, quantiles).unwrap_err();
    assert!(refusal.to_string().contains("102 outputs"));
}

#[test]
fn pqn_learns_nothing_from_a_step_that_is_no_transition() {
    let settings: PqnSettings = settings(&[json!({"n_steps": 1})]);
    let build = || settings.build(Setup::for_spaces(&Probe::bandit().spaces(), 1, 0)).unwrap();
    for wanted in [0.0, 1.0] {
        let (mut agent, mut action) = (build(), [f32::NAN]);
        while action != [wanted] {
            agent.explore(Obs::Floats(&[1.0]), Progress::start(9), &mut action).unwrap();
        }
        let mut steps = Steps::new(&[1.0], &action, &[5.0], &[1.0], &[Status::Terminated]);
        steps.void = &[0];
        agent.learn(&steps, Progress::start(9)).unwrap();
        assert!(agent.updates() > 0 && agent.parameters().unwrap() == build().parameters().unwrap());
    }
}
