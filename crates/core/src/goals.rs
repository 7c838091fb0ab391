//! What an environment says of goals that it did not set.

use std::ops::Range;

use crate::{Outcome, Result, Space, Status};

/// Where an observation holds its goals, among its floats.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoalParts {
    /// The part `achieved_goal`.
    pub achieved: Range<usize>,
    /// The part `desired_goal`.
    pub desired: Range<usize>,
}

impl GoalParts {
    /// Those of `space`, if it has both, they are equally wide, and neither is an image.
    pub fn of(space: &Space) -> Option<Self> {
        let parts = space.parts();
        let find = |name| Some(parts.iter().find(|part| part.name == name && part.pixels().is_none())?.range.clone());
        let (achieved, desired) = (find("achieved_goal")?, find("desired_goal")?);
        (achieved.len() == desired.len()).then_some(Self { achieved, desired })
    }
}

/// Goals that some steps have achieved, each beside one that it is judged by.
#[derive(Clone, Copy, Debug)]
pub struct GoalPairs<'a> {
    /// A row for each step.
    pub achieved: &'a [f32],
    /// As many rows.
    pub desired: &'a [f32],
    /// Values in one goal.
    pub width: usize,
}

/// What each of those steps would have come to.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Judgements {
    /// Its reward.
    pub rewards: Vec<f32>,
    /// Whether it would have ended the task. This is empty if the environment cannot say.
    pub ends: Vec<bool>,
}

/// Judges steps by other goals, if the environment can.
pub type Judge<'a> = &'a mut dyn FnMut(GoalPairs<'_>) -> Result<Option<Judgements>>;

impl GoalPairs<'_> {
    /// Has `judge` take one pair at a time, as [`Env::judge`](crate::Env::judge) does.
    pub fn judged_by(self, mut judge: impl FnMut(&[f32], &[f32]) -> Option<Outcome>) -> Option<Judgements> {
        let pairs = self.achieved.chunks(self.width).zip(self.desired.chunks(self.width));
        let outcomes = pairs.map(|(achieved, desired)| judge(achieved, desired));
        let found = outcomes.map(|outcome| outcome.map(|own| (own.reward, own.status == Status::Terminated)));
        found.collect::<Option<_>>().map(|(rewards, ends)| Judgements { rewards, ends })
    }
}
