use tallow_core::{Action, Archive, Env, Outcome, Persist, Picture, Pixels, Result, Rng, Space, Spaces};

const HEIGHT: usize = 10;
const WIDTH: usize = 7;

/// Move a paddle left, not at all, or right, to catch a falling ball: 1 for a catch and −1 for a miss.
///
/// The observation is a 10×7 image, so this exercises the whole path for pixels without Python.
#[derive(Clone, Debug, Default)]
pub struct Catch {
    ball_row: usize,
    ball_column: usize,
    paddle: usize,
}

impl Env for Catch {
    type Obs = u8;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::Pixels(Pixels { frames: 1, height: HEIGHT, width: WIDTH, channels: 1 }), Space::Discrete(3))
    }

    fn reset(&mut self, rng: &mut Rng) {
        *self = Self { ball_row: 0, ball_column: rng.below(WIDTH), paddle: WIDTH / 2 };
    }

    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        self.paddle = (self.paddle + action.index()).saturating_sub(1).min(WIDTH - 1);
        self.ball_row = (self.ball_row + 1).min(HEIGHT - 1);
        match (self.ball_row == HEIGHT - 1, self.paddle == self.ball_column) {
            (false, _) => Outcome::new(0.0, false),
            (true, caught) => Outcome::new(if caught { 1.0 } else { -1.0 }, true),
        }
    }

    fn observe(&self, obs: &mut [u8]) {
        obs.fill(0);
        obs[self.ball_row * WIDTH + self.ball_column] = 255;
        obs[(HEIGHT - 1) * WIDTH + self.paddle] = 255;
    }

    fn draw(&self) -> Option<Picture> {
        let (paddle, ball) = (self.paddle as f64, [self.ball_column as f64, (HEIGHT - 1 - self.ball_row) as f64]);
        let scene = tallow_core::Scene::new([-0.5, WIDTH as f64 - 0.5], [-0.9, HEIGHT as f64 - 0.5]);
        Some(
            scene
                .bar([paddle - 0.5, -0.55], [paddle + 0.5, -0.55], 0.3, crate::INK)
                .disc(ball, 0.35, crate::ACCENT)
                .into(),
        )
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}

impl Persist for Catch {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        let mut cells = [self.ball_row, self.ball_column, self.paddle];
        archive.value("Catch", &mut cells)?;
        archive.ensure("Catch", cells[0] < HEIGHT && cells[1].max(cells[2]) < WIDTH)?;
        [self.ball_row, self.ball_column, self.paddle] = cells;
        Ok(())
    }
}
