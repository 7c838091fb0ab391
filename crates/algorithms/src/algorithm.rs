use serde::Serialize;
use serde::de::DeserializeOwned;
use tallow_core::{Agent, Spaces};
use tallow_models::Result;

use crate::Setup;

/// An algorithm's settings, from which its agent is built.
///
/// Start from [`for_spaces`](Self::for_spaces), and change fields. Deserialising needs every key, and takes a
/// missing optional one as `None`; `tallow::Job` layers partial settings over defaults.
pub trait Algorithm: Serialize + DeserializeOwned + Default {
    /// The agent.
    type Agent: Agent;

    /// The defaults for these spaces. They differ from [`Default`] only in the network for images.
    fn for_spaces(spaces: &Spaces) -> Self;

    /// Checks the settings, and that they fit the spaces and the machine's memory, then makes the agent.
    fn build(&self, setup: Setup) -> Result<Self::Agent>;
}
