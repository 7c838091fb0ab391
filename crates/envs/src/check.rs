use tallow_core::{Action, Element, Env, Error, Outcome, Result, Rng, Seed, Space, Spaces, bytemuck};

/// An environment that ends no episode in this many random steps lacks a time limit.
const MAX_EPISODE_STEPS: usize = 100_000;
const CHECKED_STEPS: usize = 1_000;

/// Plays an environment at random and reports the first rule that it breaks.
///
/// Its spaces must be valid; observations must be written whole and lie in their space; rewards
/// must be finite; episodes must end; equal seeds must give equal episodes, whatever came before
/// the reset; and saved state, if there is any, must continue the episode exactly.
pub fn check_env<E: Env>(mut make: impl FnMut() -> E) -> Result<()> {
    let mut veteran = Player::new(make())?;
    veteran.begin(Seed(0))?;
    let mut ended = false;
    for _ in 0..MAX_EPISODE_STEPS {
        if veteran.step()?.0.status.ends_episode() {
            ended = true;
            break;
        }
    }
    require(ended, &format!("no episode ended in {MAX_EPISODE_STEPS} steps; wrap it in `TimeLimit`"))?;

    let mut novice = Player::new(make())?;
    let repeats = veteran.begin(Seed(1))? == novice.begin(Seed(1))? && veteran.agrees_with(&mut novice)?;
    require(
        repeats,
        "equal seeds gave different episodes; draw all randomness from `rng`, and reset all state in `reset`",
    )?;

    // Saving is tried at several points, since one of them may happen to be the start of an episode.
    for steps in 1..=4 {
        (0..steps).try_for_each(|_| veteran.step().map(drop))?;
        let Some(state) = veteran.env.saved_state() else { break };
        let mut heir = Player { rng: veteran.rng.clone(), ..Player::new(make())? };
        let saved = state.save()?;
        heir.env.saved_state().map_or(Ok(()), |state| state.restore(&saved))?;
        require(
            veteran.agrees_with(&mut heir)?,
            "a restored copy behaved differently; `persist` leaves out some state",
        )?;
    }
    Ok(())
}

fn require(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::Input(format!("the environment fails its check: {fault}"))) }
}

struct Player<E> {
    env: E,
    spaces: Spaces,
    rng: Rng,
}

impl<E: Env> Player<E> {
    fn new(env: E) -> Result<Self> {
        let spaces = env.spaces();
        spaces.validate()?;
        Ok(Self { env, spaces, rng: Seed(0).rng() })
    }

    fn begin(&mut self, seed: Seed) -> Result<Vec<E::Obs>> {
        self.rng = seed.rng();
        self.env.reset(&mut self.rng);
        self.observe()
    }

    fn step(&mut self) -> Result<(Outcome, Vec<E::Obs>)> {
        let mut action = vec![0.0; self.spaces.action.width()];
        self.spaces.action.draw(&mut self.rng, &mut action);
        // Now and then the bounds themselves are tried.
        if self.spaces.action.choices().is_none() {
            action.iter_mut().for_each(|value| *value *= 1.2);
        }
        self.spaces.action.scale_from_unit(&mut action);
        let outcome = self.env.step(Action::new(&action), &mut self.rng);
        require(outcome.reward.is_finite(), "a reward is NaN or infinite")?;
        let obs = self.observe()?;
        if outcome.status.ends_episode() {
            self.env.reset(&mut self.rng);
            self.observe()?;
        }
        Ok((outcome, obs))
    }

    fn agrees_with(&mut self, other: &mut Self) -> Result<bool> {
        for _ in 0..CHECKED_STEPS {
            if self.step()? != other.step()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn observe(&self) -> Result<Vec<E::Obs>> {
        // A value that `observe` skips keeps its filling, which differs between the two buffers.
        let [obs, twin] = [0x00, 0x55].map(|filling| {
            let mut obs = vec![E::Obs::default(); self.spaces.obs.width()];
            bytemuck::cast_slice_mut::<_, u8>(&mut obs).fill(filling);
            self.env.observe(&mut obs);
            obs
        });
        let view = E::Obs::wrap(&obs);
        self.spaces.check_obs("Env::Obs", view, 1)?;
        require(view.as_bytes() == E::Obs::wrap(&twin).as_bytes(), "`observe` does not write every value")?;
        if let Some(values) = view.floats() {
            require(values.iter().all(|value| value.is_finite()), "an observation is NaN or infinite")?;
            check_inside(&self.spaces.obs, values)?;
        }
        Ok(obs)
    }
}

fn check_inside(space: &Space, obs: &[f32]) -> Result<()> {
    if space.contains(obs) { Ok(()) } else { require(false, &format!("the observation {obs:?} is outside {space:#}")) }
}
