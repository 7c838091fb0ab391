use std::array;
use std::f64::consts::PI;

use tallow_core::{Action, Env, Outcome, Persist, Picture, Rng, Scene, Space, Spaces};

use crate::{ACCENT, FAINT, INK};

use super::wrap_angle;

const GRAVITY: f64 = 9.8;
const TIME_STEP: f64 = 0.2;
const MAX_SPINS: [f64; 2] = [4.0 * PI, 9.0 * PI];

/// Swing the tip of a two-link arm above a line, with torque at the elbow only (Sutton 1996).
#[derive(Clone, Debug, Default)]
pub struct Acrobot {
    /// The shoulder's and the elbow's angles, then their angular velocities.
    pub state: [f64; 4],
}

/// The state's rate of change, for links of unit length, mass and inertia, balanced at their middles.
fn dynamics([shoulder, elbow, shoulder_spin, elbow_spin]: [f64; 4], torque: f64) -> [f64; 4] {
    let (sin, cos) = elbow.sin_cos();
    let (inertia, coupling) = (3.5 + cos, 1.25 + 0.5 * cos);
    let elbow_load = 0.5 * GRAVITY * (shoulder + elbow).sin();
    let shoulder_load =
        -sin * elbow_spin * (0.5 * elbow_spin + shoulder_spin) + 1.5 * GRAVITY * shoulder.sin() + elbow_load;
    let elbow_acceleration =
        (torque + coupling / inertia * shoulder_load - 0.5 * shoulder_spin.powi(2) * sin - elbow_load)
            / (1.25 - coupling.powi(2) / inertia);
    let shoulder_acceleration = -(coupling * elbow_acceleration + shoulder_load) / inertia;
    [shoulder_spin, elbow_spin, shoulder_acceleration, elbow_acceleration]
}

/// One step of the fourth-order Runge–Kutta method.
fn integrate(state: [f64; 4], torque: f64) -> [f64; 4] {
    let slope_after = |slope: [f64; 4], time: f64| dynamics(array::from_fn(|i| state[i] + time * slope[i]), torque);
    let k1 = dynamics(state, torque);
    let k2 = slope_after(k1, TIME_STEP / 2.0);
    let k3 = slope_after(k2, TIME_STEP / 2.0);
    let k4 = slope_after(k3, TIME_STEP);
    array::from_fn(|i| state[i] + TIME_STEP / 6.0 * (k1[i] + 2.0 * k2[i] + 2.0 * k3[i] + k4[i]))
}

impl Env for Acrobot {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        let high = [1.0, 1.0, 1.0, 1.0, MAX_SPINS[0] as f32, MAX_SPINS[1] as f32];
        Spaces::new(Space::symmetric(&high), Space::Discrete(3))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.state.fill_with(|| rng.uniform(-0.1, 0.1));
    }

    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        let [shoulder, elbow, shoulder_spin, elbow_spin] = integrate(self.state, action.index() as f64 - 1.0);
        self.state = [
            wrap_angle(shoulder),
            wrap_angle(elbow),
            shoulder_spin.clamp(-MAX_SPINS[0], MAX_SPINS[0]),
            elbow_spin.clamp(-MAX_SPINS[1], MAX_SPINS[1]),
        ];
        let above_line = -shoulder.cos() - (shoulder + elbow).cos() > 1.0;
        Outcome::new(if above_line { 0.0 } else { -1.0 }, above_line)
    }

    fn observe(&self, obs: &mut [f32]) {
        let [shoulder, elbow, shoulder_spin, elbow_spin] = self.state;
        let values = [shoulder.cos(), shoulder.sin(), elbow.cos(), elbow.sin(), shoulder_spin, elbow_spin];
        obs.copy_from_slice(&values.map(|value| value as f32));
    }

    fn draw(&self) -> Option<Picture> {
        let [shoulder, elbow, ..] = self.state;
        let joint = [shoulder.sin(), -shoulder.cos()];
        let tip = [joint[0] + (shoulder + elbow).sin(), joint[1] - (shoulder + elbow).cos()];
        let scene = Scene::new([-2.2, 2.2], [-2.2, 2.2]).line([[-2.2, 1.0], [2.2, 1.0]], 0.03, FAINT).line(
            [[0.0; 2], joint, tip],
            0.16,
            ACCENT,
        );
        Some(scene.disc([0.0; 2], 0.1, INK).disc(joint, 0.1, INK).into())
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}
