use std::collections::BTreeSet;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Archive, Error, Obs, Presentation, Result, Role, Space, check};

/// What an environment shows and what it accepts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Spaces {
    /// The observation space.
    pub obs: Space,
    /// The action space.
    pub action: Space,
    /// How the environment itself writes their members.
    #[serde(default)]
    pub presentation: Presentation,
    /// How many consecutive observations each input of `obs` holds, if it was [stacked](Self::stacked).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frame_stack: Option<usize>,
}

impl Spaces {
    /// The most observations in a stack.
    pub const MAX_FRAME_STACK: usize = 1_024;
    /// The most parts in a space.
    pub const MAX_PARTS: usize = 4_096;

    /// Pairs an observation space with an action space.
    pub fn new(obs: Space, action: Space) -> Self {
        Self { obs, action, presentation: Presentation::default(), frame_stack: None }
    }

    /// Ends each observation with a [mask](Space::MASK) of the legal actions.
    #[must_use]
    pub fn masked(self) -> Self {
        let mut parts = if let Space::Dict(parts) = self.obs { parts } else { vec![("obs".into(), self.obs)] };
        parts.push((Space::MASK.into(), Space::MultiBinary(self.action.choice_counts().iter().sum())));
        Self { obs: Space::Dict(parts), ..self }
    }

    /// What a learner sees if each input is its last `frames` values.
    pub fn stacked(&self, frames: usize) -> Result<Self> {
        check::count("frame_stack", frames, Self::MAX_FRAME_STACK)?;
        let expected = format_args!("so small that a stack has at most {} values or choices", Space::MAX_SIZE);
        check::require("frame_stack", frames, self.obs.units().saturating_mul(frames) <= Space::MAX_SIZE, expected)?;
        Ok(Self {
            frame_stack: (frames > 1).then_some(frames),
            ..Self::new(self.obs.stacked(frames), self.action.clone())
        })
    }

    /// Refuses empty, oversized or contradictory spaces, unbounded actions, and a mask that does not fit them.
    pub fn validate(&self) -> Result<()> {
        validate(&self.obs, "the observation space")?;
        validate(&self.action, "the action space")?;
        for part in self.action.parts() {
            let refuse = |reason: &str| Err(Error::Setting(format!("{} {reason}", part.label("the action space"))));
            match &part.space {
                Space::Pixels(_) => return refuse("must be discrete or continuous, not pixels"),
                Space::Continuous { low, high } if low.iter().chain(high).any(|bound| bound.abs() >= f32::MAX) => {
                    return refuse("is unbounded; give every action the finite bounds that it really has");
                }
                _ => {}
            }
        }
        let (parts, frames) = (self.obs.parts(), self.frame_stack.unwrap_or(1));
        let masks: Vec<_> = parts.iter().filter(|part| part.role == Role::Mask).map(|part| &part.space).collect();
        let choices = self.action.choice_counts().iter().sum();
        if !(masks.is_empty() || masks == [&Space::MultiBinary(choices)]) {
            return Err(Error::Setting(format!(
                "there must be one `{}`, of multi-binary({choices}): a value for each choice in {}",
                Space::MASK,
                self.action
            )));
        }
        let is_whole = parts.iter().all(|part| part.role == Role::Mask || part.range.len().is_multiple_of(frames));
        check::require("frame_stack", frames, is_whole, "what the observation space was stacked by")?;
        self.presentation.validate(&parts, &self.action.parts())
    }

    /// Refuses a policy that was made for `ours`, if an environment with these spaces does not suit it.
    pub fn admit(&self, ours: &Self) -> Result<()> {
        // Observations may have other bounds, which change nothing; action bounds scale every action.
        if ours.obs.to_string() != self.obs.to_string() || ours.action.to_string() != self.action.to_string() {
            return Err(Error::Setting(format!("the policy is for {ours}, but the environment has {self}")));
        }
        if ours.action != self.action {
            return Err(Error::Setting(format!(
                "the policy acts within {:#}, but the environment within {:#}",
                ours.action, self.action
            )));
        }
        Ok(())
    }

    /// Saves both spaces, or checks that the saved ones are the same.
    pub fn expect_in(&self, archive: &mut Archive<'_>) -> Result<()> {
        archive.expect_description("spaces", &Self { presentation: Presentation::default(), ..self.clone() })
    }

    /// Checks that `obs` holds `rows` observations of this space's type and width.
    #[inline]
    pub fn check_obs(&self, what: &str, obs: Obs<'_>, rows: usize) -> Result<()> {
        let (widths, (floats, pixels)) = (self.obs.widths(), obs.blocks());
        let has_type = match obs {
            Obs::Floats(_) => widths.pixels == 0,
            Obs::Pixels(_) => widths.floats == 0,
            Obs::Mixed { .. } => widths.pixels > 0 && widths.floats > 0,
        };
        if !has_type {
            return Err(Error::Input(format!(
                "`{what}` has the wrong type for {}: pixels are `u8`, all else is `f32`, and both are `Obs::Mixed`",
                self.obs
            )));
        }
        check::length(what, floats.len(), rows * widths.floats)?;
        check::length(what, pixels.len(), rows * widths.pixels)
    }
}

fn validate(space: &Space, role: &str) -> Result<()> {
    let check_size = |label: &str, size: usize| match size {
        1..=Space::MAX_SIZE => Ok(()),
        _ => Err(Error::Setting(format!(
            "{label} must have from 1 to {} values or choices, not {size}",
            Space::MAX_SIZE
        ))),
    };
    check_size(role, space.units())?;
    check_size(role, space.width())?;
    let (parts, mut names) = (space.parts(), BTreeSet::new());
    check::count("the number of parts in a space", parts.len(), Spaces::MAX_PARTS)?;
    for part in &parts {
        let refuse = |reason: &str| Err(Error::Setting(format!("{} {reason}", part.label(role))));
        check_size(&part.label(role), part.space.units())?;
        match &part.space {
            _ if !names.insert(&part.name) => return refuse("has the same name as another"),
            Space::MultiDiscrete(choices) if choices.contains(&0) => return refuse("has a value with no choices"),
            Space::Continuous { low, high } if low.len() != high.len() => {
                return refuse(&format!("has {} lower bounds but {} upper ones", low.len(), high.len()));
            }
            Space::Continuous { low, high } if !low.iter().zip(high).all(|(low, high)| low <= high) => {
                return refuse("has a bound that is NaN, or a lower bound above its upper one");
            }
            _ => {}
        }
    }
    Ok(())
}

impl fmt::Display for Spaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} observations and {} actions", self.obs, self.action)
    }
}
