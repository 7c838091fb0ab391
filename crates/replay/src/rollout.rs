use tallow_core::{Archive, Obs, ObsBuffer, Persist, Result, Space, Spaces, Status, Steps, check};

/// Consecutive steps of every lane, for on-policy learning. Row `step * lanes + lane` is one step.
///
/// ```
/// use tallow_replay::{Rollout, Space, Spaces, Status, Steps};
///
/// let mut rollout = Rollout::new(&Spaces::new(Space::bounded(1, 0.0, 9.0), Space::Discrete(2)), 1)?;
/// rollout.push(&Steps::new(&[0.0], &[1.0], &[1.0], &[1.0], &[Status::Running]))?;
/// // A critic values `rollout.obs()` at 2 and `rollout.final_obs()` at 4: 1 + 0.5·4 − 2.
/// assert_eq!(rollout.advantages(rollout.reward(), &[2.0], &[4.0], 0.5, 0.95)?, [1.0]);
/// # Ok::<(), tallow_replay::Error>(())
/// ```
pub struct Rollout {
    spaces: Spaces,
    lanes: usize,
    obs: ObsBuffer,
    action: Vec<f32>,
    reward: Vec<f32>,
    status: Vec<Status>,
    final_obs: ObsBuffer,
    /// The rows that are no transitions, and so have no advantage.
    void: Vec<usize>,
}

tallow_core::brief_debug!(Rollout, |this| len: this.len());

impl Rollout {
    /// An empty rollout of `lanes` environments.
    pub fn new(spaces: &Spaces, lanes: usize) -> Result<Self> {
        spaces.validate()?;
        check::count("lanes", lanes, Space::MAX_SIZE)?;
        let mut obs = ObsBuffer::default();
        obs.resize(&spaces.obs, 0);
        let (action, reward, status, void) = Default::default();
        Ok(Self { spaces: spaces.clone(), lanes, final_obs: obs.clone(), obs, action, reward, status, void })
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.reward.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.reward.is_empty()
    }

    /// Each row's observation.
    pub fn obs(&self) -> Obs<'_> {
        self.obs.view()
    }

    /// Each row's action.
    pub fn action(&self) -> &[f32] {
        &self.action
    }

    /// Each row's reward.
    pub fn reward(&self) -> &[f32] {
        &self.reward
    }

    /// How each row's step ended.
    pub fn status(&self) -> &[Status] {
        &self.status
    }

    /// The rows that are no transitions, from which nothing should be learned.
    pub fn void(&self) -> &[usize] {
        &self.void
    }

    /// The successors that are no row's observation: those of earlier truncated rows, then every lane's last.
    pub fn final_obs(&self) -> Obs<'_> {
        self.final_obs.view()
    }

    /// Adds one step of every lane.
    pub fn push(&mut self, steps: &Steps<'_>) -> Result<()> {
        steps.validate(&self.spaces, self.lanes)?;
        // Of the previous step's successors, only those of truncated lanes are still needed.
        let (previous, finals) = (&self.status[self.last_step()..], self.final_rows());
        let (mut blocks, first) = (self.final_obs.view_mut().into_bytes(), finals - previous.len());
        let mut kept = first;
        for (row, _) in (first..).zip(previous).filter(|(_, status)| **status == Status::Truncated) {
            for bytes in &mut blocks {
                let row_bytes = bytes.len() / finals;
                bytes.copy_within(row * row_bytes..(row + 1) * row_bytes, kept * row_bytes);
            }
            kept += 1;
        }
        self.final_obs.resize(&self.spaces.obs, kept);
        self.final_obs.extend(steps.next_obs)?;
        self.obs.extend(steps.obs)?;
        self.void.extend(steps.void.iter().map(|lane| self.reward.len() + lane));
        self.action.extend_from_slice(steps.action);
        self.reward.extend_from_slice(steps.reward);
        self.status.extend_from_slice(steps.status);
        Ok(())
    }

    /// Marks each lane's last step as truncated. Call this if you reset in mid-episode.
    pub fn truncate_episodes(&mut self) {
        let last_step = self.last_step();
        for status in self.status[last_step..].iter_mut().filter(|status| !status.ends_episode()) {
            *status = Status::Truncated;
        }
    }

    /// Forgets every row, and keeps the memory.
    pub fn clear(&mut self) {
        self.obs.resize(&self.spaces.obs, 0);
        self.final_obs.resize(&self.spaces.obs, 0);
        self.action.clear();
        self.reward.clear();
        self.status.clear();
        self.void.clear();
    }

    /// Generalised advantage estimates (Schulman et al. 2016): Aₜ = δₜ + γλ·Aₜ₊₁ within an episode.
    ///
    /// `rewards` are [`reward`](Self::reward), scaled if you like. `values` and `final_values` are a
    /// critic's estimates for [`obs`](Self::obs) and [`final_obs`](Self::final_obs).
    pub fn advantages(
        &self,
        rewards: &[f32],
        values: &[f32],
        final_values: &[f32],
        gamma: f64,
        lambda: f64,
    ) -> Result<Vec<f32>> {
        check::length("rewards", rewards.len(), self.len())?;
        check::length("values", values.len(), self.len())?;
        check::length("final_values", final_values.len(), self.final_rows())?;
        check::fraction("gamma", gamma)?;
        check::fraction("gae_lambda", lambda)?;
        let (gamma, decay) = (gamma as f32, (gamma * lambda) as f32);
        let (mut advantages, mut finals_left, last_step) =
            (vec![0.0; self.len()], final_values.len(), self.last_step());
        for (row, &status) in self.status.iter().enumerate().rev() {
            let is_final = row >= last_step || status == Status::Truncated;
            finals_left -= usize::from(is_final);
            let (next_value, next_advantage) = match status {
                Status::Terminated => (0.0, 0.0),
                _ if is_final => (final_values[finals_left], 0.0),
                _ => (values[row + self.lanes], advantages[row + self.lanes]),
            };
            advantages[row] = rewards[row] + gamma * next_value - values[row] + decay * next_advantage;
        }
        self.void.iter().for_each(|&row| advantages[row] = 0.0);
        Ok(advantages)
    }

    /// The first row of the last step.
    fn last_step(&self) -> usize {
        self.len().saturating_sub(self.lanes)
    }

    fn final_rows(&self) -> usize {
        self.final_obs.view().len() / self.spaces.obs.width()
    }
}

impl Persist for Rollout {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        self.spaces.expect_in(archive)?;
        archive.expect("lanes", &self.lanes)?;
        self.obs.persist("rollout observations", archive)?;
        self.final_obs.persist("final observations", archive)?;
        archive.vec("rollout actions", &mut self.action)?;
        archive.vec("rollout rewards", &mut self.reward)?;
        archive.value("rollout statuses", &mut self.status)?;
        archive.description("void rows", &mut self.void)?;
        let rows = self.len();
        archive.ensure("void rows", self.void.iter().all(|&row| row < rows))?;
        let truncated =
            self.status.iter().take(self.last_step()).filter(|status| **status == Status::Truncated).count();
        let fits = |obs, rows| self.spaces.check_obs("", obs, rows).is_ok();
        let has_obs = fits(self.obs(), rows) && fits(self.final_obs(), truncated + rows.min(self.lanes));
        let has_rest = [self.action.len(), self.status.len()] == [rows * self.spaces.action.width(), rows];
        archive.ensure("rollout", rows.is_multiple_of(self.lanes) && has_obs && has_rest)
    }
}
