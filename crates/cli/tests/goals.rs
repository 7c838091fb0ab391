//! Hindsight replay on a native environment.

mod support;

use support::Desk;
use tallow_cli::*;

const BITS: usize = 10;

/// Flip one bit at a time until all are as asked, within as many steps as there are bits. A picture shows the first.
#[derive(Clone, Default)]
struct Flipping {
    bits: [[f32; BITS]; 2],
    cannot_judge: bool,
}

impl Env for Flipping {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        let picture = Space::Pixels(Pixels { frames: 1, height: 1, width: 1, channels: 1 });
        let bits = Space::MultiBinary(BITS);
        Spaces::new(
            Space::dict([("achieved_goal", bits.clone()), ("desired_goal", bits), ("picture", picture)]),
            Space::Discrete(BITS),
        )
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.bits.as_flattened_mut().fill_with(|| rng.below(2) as f32);
    }

    fn step(&mut self, action: Action, _: &mut Rng) -> Outcome {
        self.bits[0][action.index()] = 1.0 - self.bits[0][action.index()];
        Self::default().judge(&self.bits[0], &self.bits[1]).unwrap()
    }

    fn judge(&self, achieved: &[f32], desired: &[f32]) -> Option<Outcome> {
        (!self.cannot_judge).then(|| Outcome::new(-f32::from(achieved != desired), achieved == desired))
    }

    fn observe(&self, obs: &mut [f32]) {
        obs.copy_from_slice(self.bits.as_flattened());
    }

    fn observe_images(&self, pixels: &mut [u8]) {
        pixels[0] = self.bits[0][0] as u8;
    }

    fn report(&self, info: &mut Metrics) {
        info.record("is_success", self.bits[0] == self.bits[1]);
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}

impl Persist for Flipping {
    fn persist(&mut self, archive: &mut Archive) -> Result<()> {
        archive.value("bits", &mut self.bits)
    }
}

fn prepare(job: &Job, cannot_judge: bool) -> Result<Prepared> {
    let make = || TimeLimit::new(Flipping { cannot_judge, ..Flipping::default() }, BITS as u64);
    job.prepare_on(|lanes| Serial::new(lanes, make))
}

fn job(algorithm: &str) -> Job {
    Job::new(algorithm, "Flipping").set("stem", "flat").set("net_arch", [128]).set("eval_episodes", 50)
}

#[test]
fn hindsight_solves_by_default_what_plain_replay_cannot() {
    let job = job("dqn").set("steps", 30_000).set("learning_rate", 2e-3);
    let success = |job: &Job| prepare(job, false).unwrap().trainer.train().unwrap().success_rate.unwrap();
    let [with, without] = [job.clone(), job.set("her", false)].each_ref().map(success);
    assert!(with > 0.9 && without < 0.2, "{with} and {without}");
}

#[test]
fn it_resumes_exactly_with_lanes_priorities_and_longer_returns() {
    for (algorithm, replay) in [("mdqn", "rank"), ("sac", "proportional")] {
        let job = job(algorithm).set("steps", 900).set("n_envs", 3).set("n_steps", 3).set("replay", replay);
        let (job, desk) = (job.set("buffer_size", 500).set("batch_size", 8), Desk::new());
        prepare(&job, false).unwrap().start_in(desk.path("whole")).unwrap().train().unwrap();
        let mut first = prepare(&job, false).unwrap().start_in(desk.path("parts")).unwrap();
        first.train_until(411).unwrap();
        first.checkpoint().unwrap();
        drop(first);
        prepare(&job, false).unwrap().resume_in(desk.path("parts")).unwrap().train().unwrap();
        assert!(desk.read("whole/policy.safetensors") == desk.read("parts/policy.safetensors"), "{algorithm}");
    }
}

#[test]
fn asking_for_it_where_it_cannot_work_is_an_error() {
    let job = job("dqn").set("steps", 100);
    prepare(&job, true).unwrap().trainer.train().unwrap();
    let error = prepare(&job.set("her", true), true).unwrap().trainer.train().unwrap_err().to_string();
    assert!(error.contains("`compute_reward`"), "{error}");
    Desk::new().refuse(2, "train dqn CartPole-v1 --set her=true", "`achieved_goal`");
}
