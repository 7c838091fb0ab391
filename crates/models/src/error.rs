/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// An error of Tallow's or of candle's, so that `?` works on both in tensor code.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A refused setting, a damaged file, a NaN, and the like.
    #[error(transparent)]
    Core(#[from] tallow_core::Error),
    /// A tensor operation or a device failed.
    #[error(transparent)]
    Candle(#[from] candle_core::Error),
}

impl From<Error> for tallow_core::Error {
    fn from(error: Error) -> Self {
        match error {
            Error::Core(error) => error,
            Error::Candle(error) => Self::other(error),
        }
    }
}
