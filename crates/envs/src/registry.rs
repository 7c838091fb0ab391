//! The native environments, under Gymnasium's names.

use tallow_core::serde_json::Value;
use tallow_core::{Env, EnvSpec, Error, Result, VecEnv, check};

use crate::{Acrobot, CartPole, Catch, MountainCar, MountainCarContinuous, Pendulum, Serial, Threaded, TimeLimit};

/// With fewer lanes than this for a thread, handing them over costs more than stepping them.
const LANES_PER_THREAD: usize = 2048;

type Maker = fn(Request<'_>) -> Result<Box<dyn VecEnv>>;

const NATIVE: [(&str, Maker); 7] = [
    ("CartPole-v1", |request| request.build(CartPole::default(), 500)),
    ("CartPole-v0", |request| request.build(CartPole::default(), 200)),
    ("Acrobot-v1", |request| request.build(Acrobot::default(), 500)),
    ("MountainCar-v0", |request| request.build(MountainCar::default(), 200)),
    ("MountainCarContinuous-v0", |request| request.build(MountainCarContinuous::default(), 999)),
    ("Pendulum-v1", |mut request| {
        let default = Pendulum::default();
        let gravity = request.argument("g", "a number", Value::as_f64)?.unwrap_or(default.gravity);
        request.build(Pendulum { gravity, ..default }, 200)
    }),
    ("Catch-v0", |request| request.build(Catch::default(), u64::MAX)),
];

/// The names of the native environments.
pub fn names() -> impl Iterator<Item = &'static str> {
    NATIVE.iter().map(|(name, _)| *name)
}

pub(crate) fn make(spec: &EnvSpec, lanes: usize, threads: usize) -> Result<Box<dyn VecEnv>> {
    let Some((_, maker)) = NATIVE.iter().find(|(name, _)| *name == spec.name) else {
        let unknown = check::unknown("environment", &spec.name, names());
        let others = format!(
            "write `gym:{}` for Gymnasium's, or use your own program for one in Rust",
            spec.name.escape_debug()
        );
        return Err(Error::Setting(format!("{unknown}; or else {others}")));
    };
    maker(Request { spec, lanes, threads, known_arguments: Vec::new() })
}

struct Request<'a> {
    spec: &'a EnvSpec,
    lanes: usize,
    threads: usize,
    known_arguments: Vec<&'static str>,
}

impl Request<'_> {
    fn argument<T>(&mut self, key: &'static str, expected: &str, read: fn(&Value) -> Option<T>) -> Result<Option<T>> {
        self.known_arguments.push(key);
        let refuse =
            |value| Error::Setting(format!("the environment argument `{key}` must be {expected}, not {value}"));
        self.spec.args.get(key).map(|value| read(value).ok_or_else(|| refuse(value))).transpose()
    }

    fn build(mut self, env: impl Env + Clone, default_limit: u64) -> Result<Box<dyn VecEnv>> {
        let count = |value: &Value| {
            value.as_f64().filter(|count| *count >= 1.0 && count.fract() == 0.0).map(|count| count as u64)
        };
        let limit = self.argument("max_episode_steps", "a whole number, at least 1", count)?.unwrap_or(default_limit);
        if let Some(key) = self.spec.args.keys().find(|key| !self.known_arguments.contains(&key.as_str())) {
            return Err(check::unknown(&format!("argument of {}", self.spec.name), key, self.known_arguments));
        }
        let make = || TimeLimit::new(env.clone(), limit);
        Ok(match self.threads.min(self.lanes / LANES_PER_THREAD) {
            0 | 1 => Box::new(Serial::new(self.lanes, make)?),
            threads => Box::new(Threaded::new(self.lanes, threads, make)?),
        })
    }
}
