//! A game that owns its loop, and learns while it is played: `cargo run --release --example own_loop`.

use tallow::{Job, Outcome, Result, Rng, RunFolder, Seed, Space, Spaces};

/// A keeper on the goal line, and a ball that is on its way.
struct Penalty {
    keeper: f32,
    ball: f32,
    frames_left: u32,
}

impl Penalty {
    fn new(rng: &mut Rng) -> Self {
        Self { keeper: 0.0, ball: rng.uniform(-1.0, 1.0) as f32, frames_left: 10 }
    }

    fn view(&self) -> [f32; 2] {
        [self.keeper, self.ball]
    }

    fn frame(&mut self, stick: f32) -> Outcome {
        self.keeper += 0.2 * stick;
        self.frames_left -= 1;
        let is_over = self.frames_left == 0;
        Outcome::new(f32::from(is_over && (self.keeper - self.ball).abs() < 0.3), is_over)
    }
}

fn main() -> Result<()> {
    let (folder, mut rng) = (tempfile::tempdir()?, Seed(0).rng());
    let spaces = Spaces::new(Space::bounded(2, -2.0, 2.0), Space::bounded(1, -1.0, 1.0));
    let job = Job::new("ppo", "Penalty").set("steps", 50_000);
    let mut coach = job.prepare_coach(&spaces)?.resume_in(&folder)?;

    let mut game = Penalty::new(&mut rng);
    loop {
        let stick = coach.act(&game.view())?[0];
        let outcome = game.frame(stick);
        if !coach.record(&game.view(), &[outcome])? {
            break;
        }
        if outcome.status.ends_episode() {
            game = Penalty::new(&mut rng);
        }
    }

    println!("{}", coach.summary());
    assert!(coach.summary().recent_return > Some(0.8), "a keeper who stands still saves 0.3");
    assert!([RunFolder::PROGRESS, RunFolder::CHECKPOINT].iter().all(|name| folder.path().join(name).exists()));
    Ok(())
}
