//! Policies that heed nothing but the mask.

use std::ops::Range;

use tallow_core::{Obs, Policy, Result, Rng, Seed, Space, Spaces};

/// Plays one action wherever that is legal, and otherwise a random legal one.
pub struct Blind {
    spaces: Spaces,
    mask: Range<usize>,
    rng: Rng,
    constant: Option<Vec<f32>>,
    first_obs: Option<(Vec<f32>, Vec<u8>)>,
    has_seen_a_change: bool,
}

impl Blind {
    pub fn random(spaces: &Spaces, seed: Seed) -> Self {
        Self {
            spaces: spaces.clone(),
            mask: spaces.obs.mask(),
            rng: seed.stream("blind play").rng(),
            constant: None,
            first_obs: None,
            has_seen_a_change: false,
        }
    }

    pub fn constant(spaces: &Spaces, seed: Seed, action: Vec<f32>) -> Self {
        Self { constant: Some(action), ..Self::random(spaces, seed) }
    }

    /// Whether any observation has differed from the first.
    pub fn has_seen_a_change(&self) -> bool {
        self.has_seen_a_change
    }
}

impl Policy for Blind {
    fn spaces(&self) -> &Spaces {
        &self.spaces
    }

    fn act(&mut self, obs: Obs<'_>, actions: &mut [f32]) -> Result<()> {
        let (space, widths, (floats, pixels)) = (&self.spaces.action, self.spaces.obs.widths(), obs.blocks());
        for (lane, action) in actions.chunks_exact_mut(space.width()).enumerate() {
            let floats = &floats[lane * widths.floats..][..widths.floats];
            let pixels = &pixels[lane * widths.pixels..][..widths.pixels];
            let first = self.first_obs.get_or_insert_with(|| (floats.into(), pixels.into()));
            self.has_seen_a_change |= first.0 != floats || first.1 != pixels;

            let mask = &floats[self.mask.clone()];
            match self.constant.as_ref().filter(|constant| space.is_legal(mask, constant)) {
                Some(constant) => action.copy_from_slice(constant),
                None => {
                    space.draw_legal(&mut self.rng, mask, action);
                    space.scale_from_unit(action);
                }
            }
        }
        Ok(())
    }
}

/// Up to `count` plain actions: each choice, or the middle and the ends of a range.
pub fn constants(space: &Space, count: usize) -> Vec<Vec<f32>> {
    let levels = match space.choice_counts().into_iter().min() {
        Some(choices) => (0..choices.min(count)).map(|choice| choice as f32).collect(),
        None => vec![0.0, -1.0, 1.0],
    };
    let filled = |level| {
        let mut action = vec![level; space.width()];
        space.scale_from_unit(&mut action);
        action
    };
    levels.into_iter().take(count).map(filled).collect()
}
