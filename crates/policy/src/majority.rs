use serde::{Deserialize, Serialize};

/// The value that a column mostly holds, if there is one, by Boyer and Moore's vote.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Majority {
    pub value: f32,
    /// The rows with that value which no other row has cancelled. In a column that keeps varying there are next to none.
    pub lead: u64,
}

impl Majority {
    pub fn vote(&mut self, value: f32) {
        if value == self.value || self.lead == 0 {
            *self = Self { value, lead: self.lead.saturating_add(1) };
        } else {
            self.lead -= 1;
        }
    }

    /// What standardises a column of `count` rows with this `variance`, were the rows of its lead left out.
    ///
    /// So a rare value comes to about ±√2 however rare it is, and a constant column to 0.
    pub fn scale(self, count: u64, variance: f64) -> f32 {
        let others = count.saturating_sub(self.lead);
        let scale = (others as f64 / (count as f64 * variance)).sqrt() as f32;
        if scale.is_finite() { scale } else { 0.0 }
    }
}
