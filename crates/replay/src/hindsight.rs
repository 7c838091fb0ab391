//! Hindsight experience replay (Andrychowicz et al. 2017).

use serde::{Deserialize, Serialize};
use tallow_core::{
    Archive, Error, GoalPairs, GoalParts, Judge, Judgements, ObsBuffer, Persist, Result, Rng, Spaces, Status, Steps,
    check,
};

use crate::{Batch, ReplaySettings};

/// An episode that goes on for longer is reviewed in parts of this many steps.
const MAX_STEPS: usize = 10_000;
/// A goal that lies on the very edge may be judged otherwise once it is rounded. This is how rarely that is forgiven.
const STEPS_PER_DISAGREEMENT: u64 = 100_000;

/// Which of an episode's steps gives another step its goal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum GoalChoice {
    /// That step itself, or any later one.
    Future,
    /// The last one.
    Final,
    /// Any.
    Episode,
}

/// Keeps each lane's episode, and once it has ended makes transitions of it as if it had aimed at what it achieved.
pub struct Hindsight {
    spaces: Spaces,
    parts: GoalParts,
    settings: ReplaySettings,
    copies: usize,
    choice: GoalChoice,
    open: Vec<Episode>,
    ended: Vec<Episode>,
    /// The steps that have been judged by their own goals, and those whose reward was then another.
    checked: [u64; 2],
}

tallow_core::brief_debug!(Hindsight, |this| copies: this.copies, choice: this.choice);

#[derive(Clone)]
struct Episode {
    /// One more than it has steps.
    obs: ObsBuffer,
    action: Vec<f32>,
    reward: Vec<f32>,
    is_terminated: bool,
}

impl Episode {
    fn new(spaces: &Spaces) -> Self {
        let mut obs = ObsBuffer::default();
        obs.resize(&spaces.obs, 0);
        Self { obs, action: Vec::new(), reward: Vec::new(), is_terminated: false }
    }
}

impl Hindsight {
    /// The most copies of a step.
    pub const MAX_COPIES: usize = 64;

    /// It makes these many `copies` of each step, for a buffer with these `settings`.
    pub fn new(spaces: &Spaces, settings: ReplaySettings, copies: usize, choice: GoalChoice) -> Result<Self> {
        settings.validate()?;
        check::count("her_goals", copies, Self::MAX_COPIES)?;
        let Some(parts) = GoalParts::of(&spaces.obs).filter(|_| spaces.frame_stack.is_none()) else {
            let needed = "the parts `achieved_goal` and `desired_goal`, equally wide, and neither images nor stacked";
            return Err(Error::Setting(format!("`her` needs observations with {needed}; these are {}", spaces.obs)));
        };
        let open = vec![Episode::new(spaces); settings.lanes];
        Ok(Self { spaces: spaces.clone(), parts, settings, copies, choice, open, ended: Vec::new(), checked: [0; 2] })
    }

    /// Adds one step of every lane.
    pub fn push(&mut self, steps: &Steps<'_>) -> Result<()> {
        steps.validate(&self.spaces, self.open.len())?;
        let (width, actions) = (self.spaces.obs.width(), steps.action.chunks_exact(self.spaces.action.width()));
        for (lane, action) in actions.enumerate().filter(|(lane, _)| steps.void.binary_search(lane).is_err()) {
            let episode = &mut self.open[lane];
            if episode.reward.is_empty() {
                episode.obs.extend(steps.obs.row(lane, width))?;
            }
            episode.obs.extend(steps.next_obs.row(lane, width))?;
            episode.action.extend_from_slice(action);
            episode.reward.push(steps.reward[lane]);
            episode.is_terminated = steps.status[lane] == Status::Terminated;
            if steps.status[lane].ends_episode() || episode.reward.len() == MAX_STEPS {
                self.ended.push(std::mem::replace(episode, Episode::new(&self.spaces)));
            }
        }
        Ok(())
    }

    /// Ends every episode. Call this if you reset in mid-episode.
    pub fn truncate_episodes(&mut self) {
        let begun = self.open.iter_mut().filter(|episode| !episode.reward.is_empty());
        self.ended.extend(begun.map(|episode| std::mem::replace(episode, Episode::new(&self.spaces))));
    }

    /// Whether an episode waits for [`relabel`](Self::relabel).
    pub fn is_due(&self) -> bool {
        !self.ended.is_empty()
    }

    /// Fills `batch` with the copies of one episode that has ended, and asks `judge` once. Returns whether it could judge.
    ///
    /// It is an error if `judge` disagrees with the rewards that the episode was paid.
    pub fn relabel(&mut self, judge: Judge<'_>, rng: &mut Rng, batch: &mut Batch) -> Result<bool> {
        batch.resize(&self.spaces, 0);
        let Some(episode) = self.ended.pop() else { return Ok(true) };
        let (steps, horizon, width) = (episode.reward.len(), self.settings.n_steps, self.spaces.obs.width());
        let obs = |at: usize| episode.obs.view().row(at, width);
        let achieved_by = |step: usize| &obs(step + 1).blocks().0[self.parts.achieved.clone()];
        let mut choose = |step: usize| match self.choice {
            GoalChoice::Future => step + rng.below(steps - step),
            GoalChoice::Final => steps - 1,
            GoalChoice::Episode => rng.below(steps),
        };
        let copies = (0..steps * self.copies).map(|copy| copy / self.copies);
        let copies: Vec<_> = copies.map(|step| (step..steps.min(step + horizon), achieved_by(choose(step)))).collect();

        // Each step under its own goal, and then the steps that each copy sums.
        let own = (0..steps).map(|step| (step, &obs(step).blocks().0[self.parts.desired.clone()]));
        let pairs = own.chain(copies.iter().flat_map(|(span, goal)| span.clone().map(|step| (step, *goal))));
        let (achieved, desired): (Vec<_>, Vec<_>) = pairs.map(|(step, goal)| (achieved_by(step), goal)).unzip();
        let goals =
            GoalPairs { achieved: &achieved.concat(), desired: &desired.concat(), width: self.parts.desired.len() };
        let Some(Judgements { rewards, ends }) = judge(goals)? else { return Ok(false) };
        check::length("the rewards for other goals", rewards.len(), achieved.len())?;
        if check::first_not_finite(&rewards).is_some() {
            return Err(Error::NotFinite("the reward for another goal".into()));
        }
        compare(&episode.reward, &rewards, &mut self.checked)?;

        // An end that its own goal does not explain, such as a crash, would have come under any.
        let is_end = |pair: usize| ends.get(pair) == Some(&true);
        let (crashed, mut first) = (episode.is_terminated && !is_end(steps - 1), steps);
        batch.resize(&self.spaces, copies.len());
        let mut rest = batch.rows();
        for (span, goal) in copies {
            let len = (first..first + span.len()).position(is_end).map_or(span.len(), |at| at + 1);
            let is_over = is_end(first + len - 1) || (crashed && span.start + len == steps);
            let (mut row, gamma) = (rest.split_off(1), self.settings.gamma);
            row.reward[0] = rewards[first..][..len].iter().rfold(0.0, |sum, &own| f64::from(own) + gamma * sum) as f32;
            row.discount[0] = if is_over { 0.0 } else { gamma.powi(len as i32) as f32 };
            row.action.copy_from_slice(&episode.action[span.start * row.action.len()..][..row.action.len()]);
            for (place, at) in [(&mut row.obs, span.start), (&mut row.next_obs, span.start + len)] {
                place.copy_from(obs(at));
                place.floats[self.parts.desired.clone()].copy_from_slice(goal);
            }
            first += span.len();
        }
        Ok(true)
    }
}

fn compare(paid: &[f32], judged: &[f32], [checked, disagreements]: &mut [u64; 2]) -> Result<()> {
    *checked = checked.saturating_add(paid.len() as u64);
    let scale = paid.iter().fold(0.0, |most, reward| reward.abs().max(most));
    for (paid, judged) in paid.iter().zip(judged).filter(|(paid, judged)| (*paid - *judged).abs() > 1e-3 * scale) {
        *disagreements = disagreements.saturating_add(1);
        if *disagreements > 1 + *checked / STEPS_PER_DISAGREEMENT {
            return Err(Error::Input(format!(
                "the environment paid {paid} for a step to which its `compute_reward` or `judge` gives {judged}, so other \
                 goals would get wrong rewards; make them agree, without wrappers that change either, or set her=false"
            )));
        }
    }
    Ok(())
}

impl Persist for Hindsight {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("steps judged", &mut self.checked)?;
        let mut ended = self.ended.len();
        archive.value("episodes to review", &mut ended)?;
        archive.ensure("episodes to review", ended <= 1 << 24)?;
        self.ended.resize(ended, Episode::new(&self.spaces));
        for (index, episode) in self.ended.iter_mut().chain(&mut self.open).enumerate() {
            archive.vec("episode rewards", &mut episode.reward)?;
            let steps = episode.reward.len();
            archive.ensure("episode rewards", steps <= MAX_STEPS && (steps > 0 || index >= ended))?;
            episode.action.resize(steps * self.spaces.action.width(), 0.0);
            episode.obs.resize(&self.spaces.obs, steps + usize::from(steps > 0));
            archive.slice("episode actions", &mut episode.action)?;
            episode.obs.view_mut().persist("episode observations", archive)?;
            archive.value("episode is terminated", &mut episode.is_terminated)?;
        }
        Ok(())
    }
}
