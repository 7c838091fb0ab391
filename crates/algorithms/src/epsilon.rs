use tallow_core::{Progress, Result, check};

/// The chance ε of a random choice, which moves in a line from `first` to `last` over a `fraction` of the run.
#[derive(Clone, Copy, Debug)]
pub struct Epsilon {
    first: f64,
    last: f64,
    fraction: f64,
}

impl Epsilon {
    pub fn new(first: f64, last: f64, fraction: f64) -> Result<Self> {
        check::fraction("exploration_fraction", fraction)?;
        check::fraction("exploration_initial_eps", first)?;
        check::fraction("exploration_final_eps", last)?;
        Ok(Self { first, last, fraction })
    }

    pub fn at(self, progress: Progress) -> f64 {
        let Self { first, last, fraction } = self;
        if progress.fraction() >= fraction { last } else { first + (last - first) * progress.fraction() / fraction }
    }
}
