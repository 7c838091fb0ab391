use tallow_core::{Action, Archive, Env, Metrics, Outcome, Persist, Picture, Result, Rng, Spaces};

/// Truncates an environment's episodes after a number of steps.
#[derive(Clone, Debug)]
pub struct TimeLimit<E> {
    env: E,
    max_steps: u64,
    elapsed_steps: u64,
}

impl<E: Env> TimeLimit<E> {
    /// Limits each episode of `env` to `max_steps`.
    pub fn new(env: E, max_steps: u64) -> Self {
        Self { env, max_steps, elapsed_steps: 0 }
    }
}

impl<E: Env> Env for TimeLimit<E> {
    type Obs = E::Obs;

    fn spaces(&self) -> Spaces {
        self.env.spaces()
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.elapsed_steps = 0;
        self.env.reset(rng);
    }

    #[inline]
    fn step(&mut self, action: Action<'_>, rng: &mut Rng) -> Outcome {
        self.elapsed_steps = self.elapsed_steps.saturating_add(1);
        self.env.step(action, rng).truncated_if(self.elapsed_steps >= self.max_steps)
    }

    #[inline]
    fn observe(&self, obs: &mut [E::Obs]) {
        self.env.observe(obs);
    }

    fn observe_images(&self, pixels: &mut [u8]) {
        self.env.observe_images(pixels);
    }

    fn report(&self, info: &mut Metrics) {
        self.env.report(info);
    }

    fn judge(&self, achieved: &[f32], desired: &[f32]) -> Option<Outcome> {
        self.env.judge(achieved, desired)
    }

    fn episode_limit(&self) -> Option<u64> {
        Some(self.env.episode_limit().map_or(self.max_steps, |inner| inner.min(self.max_steps)))
    }

    fn draw(&self) -> Option<Picture> {
        self.env.draw()
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        self.env.saved_state()?;
        Some(self)
    }
}

impl<E: Env> Persist for TimeLimit<E> {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("elapsed steps", &mut self.elapsed_steps)?;
        self.env.saved_state().map_or(Ok(()), |state| state.persist(archive))
    }
}
