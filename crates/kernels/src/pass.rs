use crate::Pool;

/// Which statistics batch normalisation uses. Gradients can be found in either mode.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Mode {
    /// The running averages, so that each row's output depends on that row alone.
    #[default]
    Inference,
    /// The batch's own.
    Training,
}

/// How a pass runs.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Pass<'a> {
    /// How many of the branches it goes through.
    pub branches: usize,
    /// Which statistics it uses.
    pub mode: Mode,
    /// The threads that share it.
    pub pool: &'a Pool,
    /// A layer may get several blocks of so many rows at once, and must compute them as it would one by one.
    pub(crate) block_rows: usize,
}

impl<'a> Pass<'a> {
    /// A pass through the first `branches` branches, for inference.
    pub fn new(branches: usize, pool: &'a Pool) -> Self {
        Self { branches, mode: Mode::Inference, pool, block_rows: usize::MAX }
    }

    /// The same pass in this `mode`.
    #[must_use]
    pub fn in_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }
}
