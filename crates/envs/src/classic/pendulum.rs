use std::f64::consts::PI;

use tallow_core::{Action, Env, Outcome, Persist, Picture, Rng, Scene, Space, Spaces};

use crate::{ACCENT, FAINT, INK};

use super::wrap_angle;

const MAX_SPIN: f64 = 8.0;
const MAX_TORQUE: f64 = 2.0;
const TIME_STEP: f64 = 0.05;

/// Swing a pendulum up and hold it there with a weak motor.
#[derive(Clone, Debug)]
pub struct Pendulum {
    /// The angle from upright, and the angular velocity.
    pub state: [f64; 2],
    /// The acceleration of gravity; 10 by default.
    pub gravity: f64,
}

impl Default for Pendulum {
    fn default() -> Self {
        Self { state: [0.0; 2], gravity: 10.0 }
    }
}

impl Env for Pendulum {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::symmetric(&[1.0, 1.0, MAX_SPIN as f32]), Space::symmetric(&[MAX_TORQUE as f32]))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.state = [rng.uniform(-PI, PI), rng.uniform(-1.0, 1.0)];
    }

    #[inline]
    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        let [angle, spin] = self.state;
        let torque = f64::from(action.values()[0]).clamp(-MAX_TORQUE, MAX_TORQUE);
        let cost = wrap_angle(angle).powi(2) + 0.1 * spin * spin + 0.001 * torque * torque;
        // A uniform rod of unit mass and length.
        let acceleration = 1.5 * self.gravity * angle.sin() + 3.0 * torque;
        let spin = (spin + acceleration * TIME_STEP).clamp(-MAX_SPIN, MAX_SPIN);
        self.state = [angle + spin * TIME_STEP, spin];
        Outcome::new(-cost as f32, false)
    }

    #[inline]
    fn observe(&self, obs: &mut [f32]) {
        let [angle, spin] = self.state;
        obs.copy_from_slice(&[angle.cos() as f32, angle.sin() as f32, spin as f32]);
    }

    fn draw(&self) -> Option<Picture> {
        let (sin, cos) = self.state[0].sin_cos();
        let scene = Scene::new([-1.3, 1.3], [-1.3, 1.3]).line([[0.0; 2], [0.0, 1.2]], 0.015, FAINT).line(
            [[0.0; 2], [-sin, cos]],
            0.14,
            ACCENT,
        );
        Some(scene.disc([0.0; 2], 0.045, INK).into())
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}
