//! The classic control tasks, with Gymnasium's constants, rewards and starting states.
//!
//! None has a time limit of its own; [`make`](crate::make) adds Gymnasium's.

mod acrobot;
mod cart_pole;
mod mountain_car;
mod pendulum;

use std::f64::consts::{PI, TAU};

pub use acrobot::Acrobot;
pub use cart_pole::CartPole;
pub use mountain_car::{MountainCar, MountainCarContinuous};
pub use pendulum::Pendulum;
use tallow_core::{Archive, Persist, Result};

/// The same angle, from −π up to π. `%` would keep the sign of a negative angle.
fn wrap_angle(angle: f64) -> f64 {
    (angle + PI).rem_euclid(TAU) - PI
}

macro_rules! persist_state {
    ($($env:ident),*) => {$(
        impl Persist for $env {
            fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
                archive.slice(stringify!($env), &mut self.state)
            }
        }
    )*};
}

persist_state!(Acrobot, CartPole, MountainCar, MountainCarContinuous, Pendulum);
