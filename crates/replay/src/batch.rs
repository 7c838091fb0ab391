use tallow_core::{ObsBuffer, ObsMut, Spaces, Widths};

/// Transitions, one row each. Reuse a batch, and filling it allocates nothing.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Batch {
    /// The first observation of each transition.
    pub obs: ObsBuffer,
    /// The action taken there.
    pub action: Vec<f32>,
    /// The discounted sum of the transition's k rewards.
    pub reward: Vec<f32>,
    /// γ^k, or 0 if the episode terminated.
    pub discount: Vec<f32>,
    /// The observation k steps later.
    pub next_obs: ObsBuffer,
    /// The importance weight (N·P)^−β over the largest one in this batch; 1 without priorities.
    pub weight: Vec<f32>,
    /// Each transition's number in the order of storage. Numbers are never reused.
    pub ids: Vec<u64>,
}

impl Batch {
    /// The number of transitions.
    pub fn len(&self) -> usize {
        self.reward.len()
    }

    /// Whether there are no transitions.
    pub fn is_empty(&self) -> bool {
        self.reward.is_empty()
    }

    pub(crate) fn rows(&mut self) -> Rows<'_> {
        let Self { obs, action, reward, discount, next_obs, .. } = self;
        Rows { obs: obs.view_mut(), action, reward, discount, next_obs: next_obs.view_mut() }
    }

    pub(crate) fn resize(&mut self, spaces: &Spaces, rows: usize) {
        self.obs.resize(&spaces.obs, rows);
        self.next_obs.resize(&spaces.obs, rows);
        self.action.resize(rows * spaces.action.width(), 0.0);
        self.reward.resize(rows, 0.0);
        self.discount.resize(rows, 0.0);
        self.weight.clear();
        self.weight.resize(rows, 1.0);
        self.ids.resize(rows, 0);
    }
}

/// The place for some of a batch's transitions.
pub(crate) struct Rows<'a> {
    pub obs: ObsMut<'a>,
    pub action: &'a mut [f32],
    pub reward: &'a mut [f32],
    pub discount: &'a mut [f32],
    pub next_obs: ObsMut<'a>,
}

impl Rows<'_> {
    /// Takes the first `count` rows, of one or more.
    pub fn split_off(&mut self, count: usize) -> Self {
        let share = |len: usize| len / self.reward.len() * count;
        let widths = Widths { floats: share(self.obs.floats.len()), pixels: share(self.obs.pixels.len()) };
        let [action, reward, discount] =
            [(share(self.action.len()), &mut self.action), (count, &mut self.reward), (count, &mut self.discount)]
                .map(|(len, values)| values.split_off_mut(..len).unwrap_or_default());
        Self { obs: self.obs.split_off(widths), action, reward, discount, next_obs: self.next_obs.split_off(widths) }
    }
}
