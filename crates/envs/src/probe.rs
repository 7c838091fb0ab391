use tallow_core::{Action, Archive, Env, Outcome, Persist, Result, Rng, Space, Spaces};

/// Tiny environments whose true values are known, each of which tests one part of a learner.
///
/// The observation is one number. There are two actions, or one value in bounds of your choice.
#[derive(Clone, Debug)]
pub struct Probe {
    task: Task,
    action_space: Space,
    position: u32,
}

#[derive(Clone, Copy, Debug)]
enum Task {
    Constant,
    Delayed,
    Endless,
    Bandit,
    Matching,
    Counter,
}

impl Probe {
    fn new(task: Task) -> Self {
        Self { task, action_space: Space::Discrete(2), position: 0 }
    }

    /// One step that pays 1. Its value is 1.
    pub fn constant() -> Self {
        Self::new(Task::Constant)
    }

    /// Two steps, of which the second pays 1. Observation 0 is worth γ, and observation 1 is worth 1.
    pub fn delayed() -> Self {
        Self::new(Task::Delayed)
    }

    /// One state that pays 1 at every step and is truncated after five. Its value is 1 / (1 − γ).
    pub fn endless() -> Self {
        Self::new(Task::Endless)
    }

    /// One step, in which action 0 pays 1 and action 1 pays 0.
    pub fn bandit() -> Self {
        Self::new(Task::Bandit)
    }

    /// One step that shows 0 or 1 at random, and pays 1 for the action with that index.
    pub fn matching() -> Self {
        Self::new(Task::Matching)
    }

    /// Shows how many steps have passed, pays that number after each, and is truncated after four.
    pub fn counter() -> Self {
        Self::new(Task::Counter)
    }

    /// Takes a continuous action instead. The points a quarter and three quarters of the way from
    /// `low` to `high` stand for actions 0 and 1, and a miss costs the square of its distance in those units.
    pub fn continuous(self, low: f32, high: f32) -> Self {
        Self { action_space: Space::continuous([low], [high]), ..self }
    }

    fn payout(&self, action: Action<'_>, wanted: u32) -> f32 {
        let value = action.values()[0];
        let choice = match &self.action_space {
            Space::Continuous { low, high } => 2.0 * (value - low[0]) / (high[0] - low[0]) - 0.5,
            _ => value,
        };
        1.0 - (choice - wanted as f32).powi(2)
    }
}

impl Env for Probe {
    type Obs = f32;

    fn spaces(&self) -> Spaces {
        Spaces::new(Space::bounded(1, 0.0, 4.0), self.action_space.clone())
    }

    fn reset(&mut self, rng: &mut Rng) {
        self.position = if let Task::Matching = self.task { rng.below(2) as u32 } else { 0 };
    }

    fn step(&mut self, action: Action<'_>, _: &mut Rng) -> Outcome {
        let before = self.position;
        self.position += 1;
        match self.task {
            Task::Constant => Outcome::new(1.0, true),
            Task::Delayed => Outcome::new(before as f32, before == 1),
            Task::Endless => Outcome::new(1.0, false).truncated_if(self.position >= 5),
            Task::Bandit | Task::Matching => Outcome::new(self.payout(action, before), true),
            Task::Counter => Outcome::new(self.position as f32, false).truncated_if(self.position >= 4),
        }
    }

    fn observe(&self, obs: &mut [f32]) {
        obs[0] = if let Task::Endless = self.task { 0.0 } else { self.position as f32 };
    }

    fn saved_state(&mut self) -> Option<&mut dyn Persist> {
        Some(self)
    }
}

impl Persist for Probe {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("Probe", &mut self.position)
    }
}
