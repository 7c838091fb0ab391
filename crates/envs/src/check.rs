use tallow_core::{Action, Env, Error, ObsBuffer, Outcome, Result, Rng, Seed, Spaces};

use crate::serial::{check_type, show};

/// An environment that ends no episode in this many random steps lacks a time limit.
const MAX_EPISODE_STEPS: usize = 100_000;
const CHECKED_STEPS: usize = 1_000;

/// Plays an environment at random and reports the first rule that it breaks.
///
/// Its spaces must be valid; observations must be written whole and lie in their space; rewards
/// must be finite; a mask must allow some action; episodes must end; equal seeds must give equal episodes, whatever came before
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
        check_type::<E>(&spaces)?;
        Ok(Self { env, spaces, rng: Seed(0).rng() })
    }

    fn begin(&mut self, seed: Seed) -> Result<ObsBuffer> {
        self.rng = seed.rng();
        self.env.reset(&mut self.rng);
        self.observe()
    }

    fn step(&mut self) -> Result<(Outcome, ObsBuffer)> {
        let (space, before) = (&self.spaces.action, self.observe()?);
        let (mask, mut action) = (&before.view().blocks().0[self.spaces.obs.mask()], vec![0.0; space.width()]);
        space.draw_legal(&mut self.rng, mask, &mut action);
        require(space.is_legal(mask, &action), "a mask allows no action, yet the episode goes on")?;
        // Now and then the bounds themselves are tried.
        for part in space.parts().into_iter().filter(|part| part.space.is_continuous()) {
            action[part.range].iter_mut().for_each(|value| *value *= 1.2);
        }
        space.scale_from_unit(&mut action);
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

    fn observe(&self) -> Result<ObsBuffer> {
        // A value that `observe` skips keeps its filling, which differs between the two buffers.
        let [mut obs, mut twin] = [0x00, 0x55].map(|filling| {
            let mut obs = ObsBuffer::default();
            obs.resize(&self.spaces.obs, 1);
            obs.view_mut().into_bytes().into_iter().for_each(|block| block.fill(filling));
            show(&self.env, obs.view_mut());
            obs
        });
        let is_whole = obs.view_mut().into_bytes() == twin.view_mut().into_bytes();
        require(is_whole, "`observe` does not write every value, or `observe_images` every pixel")?;
        let (floats, _) = obs.view().blocks();
        require(floats.iter().all(|value| value.is_finite()), "an observation is NaN or infinite")?;
        for part in self.spaces.obs.inputs().into_iter().filter(|part| part.pixels().is_none()) {
            let values = &floats[part.range.clone()];
            if !part.space.contains(values) {
                require(false, &format!("{} {values:?} is outside {:#}", part.label("the observation"), part.space))?;
            }
        }
        Ok(obs)
    }
}
