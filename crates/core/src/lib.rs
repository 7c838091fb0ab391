#![doc = include_str!("../README.md")]

mod agent;
pub mod check;
mod checksum;
mod env;
mod error;
mod figure;
mod goals;
mod lanes;
mod metrics;
#[doc(hidden)]
pub mod migrate;
mod obs;
mod overlap;
mod part;
mod persist;
mod picture;
mod presentation;
mod random;
mod setting;
mod space;
mod spaces;
mod stats;
mod vec_env;

pub use agent::{Agent, Policy, Progress};
#[doc(hidden)]
pub use checksum::{CHECKSUM_BYTES, Sealer, verify_checksum};
pub use env::{Action, Env, EnvSpec, Outcome, Status};
#[doc(hidden)]
pub use error::InFile;
pub use error::{Error, Result};
pub use figure::Figure;
#[doc(hidden)]
pub use figure::printable;
pub use goals::{GoalPairs, GoalParts, Judge, Judgements};
pub use lanes::{Lanes, Played};
pub use metrics::Metrics;
pub use obs::{Element, Obs, ObsBuffer, ObsMut, Widths};
pub use overlap::{Meanwhile, Overlap};
pub use part::{Part, Role};
#[doc(hidden)]
pub use persist::check_version;
pub use persist::{Archive, FORMAT_VERSION, Persist};
pub use picture::{Color, Picture, Scene, Stroke};
pub use presentation::{Form, Presentation};
pub use random::{Rng, Seed};
pub use setting::{Auto, Schedule};
pub use space::{Pixels, Space};
pub use spaces::Spaces;
pub use stats::{RunningStats, mean_and_variance};
pub use vec_env::{Episode, Steps, VecEnv};
pub use {bytemuck, rand, serde_json};

/// Implements `Debug` with the named fields alone, for a type whose other parts are large or opaque.
#[doc(hidden)]
#[macro_export]
macro_rules! brief_debug {
    ($name:ident $(<$generic:ident $(: $bound:path)?>)?, |$this:ident| $($field:ident: $value:expr),*) => {
        impl$(<$generic $(: $bound)?>)? std::fmt::Debug for $name$(<$generic>)? {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let $this = self;
                f.debug_struct(stringify!($name))$(.field(stringify!($field), &$value))*.finish_non_exhaustive()
            }
        }
    };
}
