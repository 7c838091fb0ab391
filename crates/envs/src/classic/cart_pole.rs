use tallow_core::{Action, Env, Outcome, Persist, Picture, Rng, Scene, Space, Spaces};

use crate::{ACCENT, FAINT, INK};

const GRAVITY: f64 = 9.8;
const POLE_MASS: f64 = 0.1;
const TOTAL_MASS: f64 = 1.0 + POLE_MASS;
const HALF_LENGTH: f64 = 0.5;
const FORCE: f64 = 10.0;
const TIME_STEP: f64 = 0.02;
const MAX_POSITION: f64 = 2.4;
const MAX_ANGLE: f64 = 12.0_f64.to_radians();

/// Keep a pole upright by pushing its cart left or right (Barto, Sutton and Anderson 1983).
#[derive(Clone, Debug, Default)]
pub struct CartPole {
    /// The cart's position and velocity, then the pole's angle and angular velocity.
    pub state: [f64; 4],
}

impl Env for CartPole {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        let high = [2.0 * MAX_POSITION as f32, f32::INFINITY, 2.0 * MAX_ANGLE as f32, f32::INFINITY];
        Spaces::new(Space::symmetric(&high), Space::Discrete(2))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.state.fill_with(|| rng.uniform(-0.05, 0.05));
    }

    #[inline]
    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        let [position, velocity, angle, spin] = self.state;
        let force = if action.index() == 1 { FORCE } else { -FORCE };
        let (sin, cos) = angle.sin_cos();
        let push = (force + POLE_MASS * HALF_LENGTH * spin * spin * sin) / TOTAL_MASS;
        let angular_acceleration =
            (GRAVITY * sin - cos * push) / (HALF_LENGTH * (4.0 / 3.0 - POLE_MASS * cos * cos / TOTAL_MASS));
        let acceleration = push - POLE_MASS * HALF_LENGTH * angular_acceleration * cos / TOTAL_MASS;
        self.state = [
            position + TIME_STEP * velocity,
            velocity + TIME_STEP * acceleration,
            angle + TIME_STEP * spin,
            spin + TIME_STEP * angular_acceleration,
        ];
        Outcome::new(1.0, self.state[0].abs() > MAX_POSITION || self.state[2].abs() > MAX_ANGLE)
    }

    #[inline]
    fn observe(&self, obs: &mut [f32]) {
        obs.copy_from_slice(&self.state.map(|value| value as f32));
    }

    fn draw(&self) -> Option<Picture> {
        let [x, _, angle, _] = self.state;
        let scene = Scene::new([-2.8, 2.8], [-0.6, 1.6])
            .line([[-MAX_POSITION, -0.17], [MAX_POSITION, -0.17]], 0.04, FAINT)
            .bar([x - 0.25, 0.0], [x + 0.25, 0.0], 0.3, INK)
            .line([[x, 0.1], [x + angle.sin(), 0.1 + angle.cos()]], 0.08, ACCENT);
        Some(scene.into())
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}
