use std::io;
use std::path::{Path, PathBuf};

/// A result with Tallow's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What can go wrong. Each message holds its whole chain of causes.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A name, setting or space was refused before any work began.
    #[error("{0}")]
    Setting(String),
    /// A call's arguments do not fit the thing that was called.
    #[error("{0}")]
    Input(String),
    /// A NaN or an infinity turned up in the named place.
    #[error("{0} is NaN or infinite")]
    NotFinite(String),
    /// A policy or checkpoint is damaged, or was made for something else.
    #[error("{0}")]
    Format(String),
    /// A part lacks an ability that it need not have.
    #[error("{0}")]
    Unsupported(String),
    /// Work was given up, because the run was told to stop.
    #[error("interrupted")]
    Interrupted,
    /// Reading or writing failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// An error that concerns one file or folder.
    #[error("{}: {cause}", path.display())]
    File {
        /// The file or folder.
        path: PathBuf,
        /// What went wrong with it.
        cause: Box<Error>,
    },
    /// An error that stopped training.
    #[error("at step {env_steps}: {cause}")]
    Step {
        /// Environment steps taken so far.
        env_steps: u64,
        /// What went wrong.
        cause: Box<Error>,
    },
    /// The failure of a simulator, a device or the user's own code.
    #[error(transparent)]
    Other(#[from] Box<dyn std::error::Error + Send + Sync>),
}

impl Error {
    /// Wraps a foreign error or a message.
    pub fn other(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Other(cause.into())
    }
}

/// Names the file that a result concerns.
pub trait InFile<T> {
    /// Wraps the error, if any, in [`Error::File`].
    fn in_file(self, path: impl AsRef<Path>) -> Result<T>;
}

impl<T, E: Into<Error>> InFile<T> for Result<T, E> {
    fn in_file(self, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(|cause| Error::File { path: path.as_ref().into(), cause: Box::new(cause.into()) })
    }
}
