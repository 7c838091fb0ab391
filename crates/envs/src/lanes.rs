//! What every vector environment checks.

use tallow_core::{Error, Result, Spaces, check};

/// The most lanes that a vector environment may have.
pub const MAX_LANES: usize = 1 << 16;

pub fn unequal_lanes() -> Error {
    Error::Setting("the lanes of a vector environment must have the same spaces".into())
}

pub fn check_actions(spaces: &Spaces, lanes: usize, actions: &[f32]) -> Result<()> {
    check::length("actions", actions.len(), lanes * spaces.action.width())?;
    if spaces.action.contains(actions) {
        return Ok(());
    }
    let stray = actions.chunks(spaces.action.width()).find(|action| !spaces.action.contains(action));
    Err(Error::Input(format!(
        "the action {:?} is outside the action space {:#}",
        stray.unwrap_or(actions),
        spaces.action
    )))
}
