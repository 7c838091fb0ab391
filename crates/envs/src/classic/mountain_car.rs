use tallow_core::{Action, Env, Outcome, Persist, Picture, Rng, Scene, Space, Spaces};

use crate::{ACCENT, FAINT, INK};

const LEFT_WALL: f64 = -1.2;
const RIGHT_WALL: f64 = 0.6;
const GOAL: f64 = 0.5;
const CONTINUOUS_GOAL: f64 = 0.45;
const MAX_SPEED: f64 = 0.07;

/// Rock an underpowered car out of a valley by pushing left, not at all, or right (Moore 1990).
#[derive(Clone, Debug, Default)]
pub struct MountainCar {
    /// The car's position and velocity.
    pub state: [f64; 2],
}

/// [`MountainCar`] with a continuous throttle that costs fuel, and a prize of 100 at the goal.
#[derive(Clone, Debug, Default)]
pub struct MountainCarContinuous {
    /// The car's position and velocity.
    pub state: [f64; 2],
}

fn obs_space() -> Space {
    Space::continuous([LEFT_WALL as f32, -MAX_SPEED as f32], [RIGHT_WALL as f32, MAX_SPEED as f32])
}

fn at_rest_in_the_valley(rng: &mut Rng) -> [f64; 2] {
    [rng.uniform(-0.6, -0.4), 0.0]
}

/// Moves the car, and tells whether it has reached `goal`.
fn drive([position, velocity]: &mut [f64; 2], thrust: f64, goal: f64) -> bool {
    *velocity = (*velocity + (thrust - 0.0025 * (3.0 * *position).cos())).clamp(-MAX_SPEED, MAX_SPEED);
    *position = (*position + *velocity).clamp(LEFT_WALL, RIGHT_WALL);
    if *position == LEFT_WALL {
        *velocity = velocity.max(0.0);
    }
    *position >= goal && *velocity >= 0.0
}

fn picture(position: f64, goal: f64) -> Picture {
    // The point at `height` above the hill, at right angles to it.
    let above = |x: f64, height: f64| {
        let (sin, cos) = (1.35 * (3.0 * x).cos()).atan().sin_cos();
        [x - height * sin, 0.45 * (3.0 * x).sin() + height * cos]
    };
    let hill = (0..=100).map(|step| above(LEFT_WALL + (RIGHT_WALL - LEFT_WALL) * f64::from(step) / 100.0, 0.0));
    let [_, summit] = above(goal, 0.0);
    let scene = Scene::new([-1.3, 0.7], [-0.55, 0.7])
        .line(hill, 0.012, FAINT)
        .line([[goal, summit], [goal, summit + 0.18], [goal + 0.08, summit + 0.145], [goal, summit + 0.11]], 0.012, INK)
        .bar(above(position - 0.05, 0.06), above(position + 0.05, 0.06), 0.05, ACCENT);
    scene.disc(above(position - 0.03, 0.026), 0.02, INK).disc(above(position + 0.03, 0.026), 0.02, INK).into()
}

impl Env for MountainCar {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(obs_space(), Space::Discrete(3))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.state = at_rest_in_the_valley(rng);
    }

    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        Outcome::new(-1.0, drive(&mut self.state, 0.001 * (action.index() as f64 - 1.0), GOAL))
    }

    fn observe(&self, obs: &mut [f32]) {
        obs.copy_from_slice(&self.state.map(|value| value as f32));
    }

    fn draw(&self) -> Option<Picture> {
        Some(picture(self.state[0], GOAL))
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}

impl Env for MountainCarContinuous {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(obs_space(), Space::symmetric(&[1.0]))
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.state = at_rest_in_the_valley(rng);
    }

    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        let throttle = f64::from(action.values()[0]);
        let arrived = drive(&mut self.state, 0.0015 * throttle.clamp(-1.0, 1.0), CONTINUOUS_GOAL);
        let prize = if arrived { 100.0 } else { 0.0 };
        Outcome::new((prize - 0.1 * throttle * throttle) as f32, arrived)
    }

    fn observe(&self, obs: &mut [f32]) {
        obs.copy_from_slice(&self.state.map(|value| value as f32));
    }

    fn draw(&self) -> Option<Picture> {
        Some(picture(self.state[0], CONTINUOUS_GOAL))
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}
