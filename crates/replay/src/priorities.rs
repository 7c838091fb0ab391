use rand_distr::{Distribution, Zipf};
use tallow_core::{Archive, Error, Result, Rng};

use crate::ranking::Ranking;
use crate::{ReplaySettings, Sampling, SumTree};

/// The priority of each slot, and the drawing of slots by it.
pub struct Priorities {
    order: Order,
    exponent: f32,
    epsilon: f32,
    /// The highest raw priority so far, which new transitions take.
    highest: f32,
}

enum Order {
    Proportional(SumTree),
    Rank(Ranking),
}

impl Priorities {
    /// `None` under uniform sampling.
    pub fn new(settings: &ReplaySettings) -> Result<Option<Self>> {
        let order = match settings.sampling {
            Sampling::Uniform => return Ok(None),
            Sampling::Proportional => Order::Proportional(SumTree::new(settings.capacity)?),
            Sampling::Rank => Order::Rank(Ranking::new(settings.capacity)?),
        };
        let (exponent, epsilon) = (settings.priority_exponent as f32, settings.priority_epsilon as f32);
        Ok(Some(Self { order, exponent, epsilon, highest: 1.0 }))
    }

    pub fn admit(&mut self, slot: usize) {
        self.set(&[slot], &[self.highest]);
    }

    pub fn set(&mut self, slots: &[usize], priorities: &[f32]) {
        self.highest = priorities.iter().copied().fold(self.highest, f32::max);
        match &mut self.order {
            Order::Proportional(tree) => {
                let weight = |priority: &f32| f64::from((priority + self.epsilon).min(f32::MAX).powf(self.exponent));
                tree.set_checked(slots, priorities.iter().map(weight));
            }
            Order::Rank(ranking) => {
                slots.iter().zip(priorities).for_each(|(&slot, &priority)| ranking.set(slot, priority))
            }
        }
    }

    /// Draws from the first `len` slots, and writes importance weights whose largest is 1.
    pub fn sample(
        &mut self,
        len: usize,
        beta: f32,
        rng: &mut Rng,
        slots: &mut [usize],
        weights: &mut [f32],
    ) -> Result<()> {
        match &mut self.order {
            Order::Proportional(tree) => {
                // One draw from each of as many equal parts of the total as there are rows.
                let (part, mut index) = (tree.total() / slots.len() as f64, -1.0);
                tree.find_each(slots, || {
                    index += 1.0;
                    part * rng.uniform(index, index + 1.0)
                });
                let leaves = tree.weights();
                let least = slots.iter().map(|&slot| leaves[slot]).fold(f64::INFINITY, f64::min);
                weights
                    .iter_mut()
                    .zip(slots)
                    .for_each(|(weight, slot)| *weight = ((least / leaves[*slot]) as f32).powf(beta));
            }
            Order::Rank(ranking) => {
                ranking.sort_if_stale();
                let ranks =
                    Zipf::new(len as f64, f64::from(self.exponent)).map_err(|cause| Error::other(cause.to_string()))?;
                slots.fill_with(|| (ranks.sample(rng) as usize).clamp(1, len));
                let last = slots.iter().copied().max().unwrap_or(1) as f32;
                weights
                    .iter_mut()
                    .zip(&*slots)
                    .for_each(|(weight, &rank)| *weight = (rank as f32 / last).powf(self.exponent * beta));
                slots.iter_mut().for_each(|rank| *rank = ranking.slot(*rank - 1));
            }
        }
        Ok(())
    }

    pub fn persist(&mut self, len: usize, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("highest priority", &mut self.highest)?;
        archive.ensure("highest priority", self.highest.is_finite() && self.highest > 0.0)?;
        match &mut self.order {
            Order::Proportional(tree) => {
                archive.expect_description("priority_exponent", &self.exponent)?;
                archive.expect_description("priority_epsilon", &self.epsilon)?;
                tree.persist_first(len, archive)?;
                archive.ensure("weights", len == 0 || tree.total() > 0.0)
            }
            Order::Rank(ranking) => ranking.persist(len, archive),
        }
    }
}
