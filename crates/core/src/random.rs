use std::convert::Infallible;

use rand::{RngExt, SeedableRng, TryRng};
use rand_xoshiro::{SplitMix64, Xoshiro256PlusPlus};
use serde::{Deserialize, Serialize};

use crate::{Archive, Persist, Result};

/// The root of a tree of independent random streams.
///
/// Children are found by hashing, so lane 1 of seed 0 has nothing to do with lane 0 of seed 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Seed(pub u64);

impl Seed {
    /// The child with this name.
    pub fn stream(self, name: &str) -> Self {
        name.bytes().fold(self.index(u64::MAX), |seed, byte| seed.index(byte.into()))
    }

    /// The child with this number.
    pub fn index(self, index: u64) -> Self {
        let mix = |value| SplitMix64::seed_from_u64(value).random::<u64>();
        Self(mix(mix(self.0) ^ index))
    }

    /// A generator at the start of this seed's stream.
    pub fn rng(self) -> Rng {
        Rng(Xoshiro256PlusPlus::seed_from_u64(self.0))
    }
}

/// A fast generator whose state can be saved. It also works with any `rand` distribution.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rng(Xoshiro256PlusPlus);

impl Rng {
    /// A number from `low` up to `high`.
    #[inline]
    pub fn uniform(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.random::<f64>()
    }

    /// An index below `count`.
    ///
    /// # Panics
    /// If `count` is zero.
    #[inline]
    pub fn below(&mut self, count: usize) -> usize {
        self.random_range(0..count)
    }

    /// An index below `count` at which `mask` is not 0. If there is none, any.
    ///
    /// # Panics
    /// If `count` is zero.
    #[inline]
    pub fn legal_choice(&mut self, count: usize, mask: &[f32]) -> usize {
        let mut legal = (0..count).zip(mask).filter(|(_, flag)| **flag != 0.0).map(|(index, _)| index);
        match legal.clone().count() {
            0 => self.below(count),
            count => legal.nth(self.below(count)).unwrap_or_default(),
        }
    }

    /// True with this probability.
    #[inline]
    pub fn chance(&mut self, probability: f64) -> bool {
        self.random::<f64>() < probability
    }

    /// A draw from the standard normal distribution.
    #[inline]
    pub fn normal(&mut self) -> f32 {
        self.sample(rand_distr::StandardNormal)
    }
}

impl TryRng for Rng {
    type Error = Infallible;

    #[inline]
    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.0.try_next_u32()
    }

    #[inline]
    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        self.0.try_next_u64()
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        self.0.try_fill_bytes(bytes)
    }
}

impl Persist for Rng {
    fn persist(&mut self, archive: &mut Archive<'_>) -> Result<()> {
        archive.value("random stream", self)?;
        // The all-zero state yields zeros for ever, which would hang rejection sampling.
        let mut probe = self.clone();
        archive.ensure("random stream", (0..4).any(|_| probe.random::<u64>() != 0))
    }
}
