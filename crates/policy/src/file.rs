use std::path::Path;

use tallow_core::{EnvSpec, Error, InFile, Result};

use crate::format::{self, Contents, malformed};
use crate::infer::BuiltIn;
use crate::{Loader, NetworkPolicy, bundle};

/// The contents of a `policy.safetensors` or `best.safetensors`, or the policy in a model that Python has saved.
#[derive(Debug)]
#[non_exhaustive]
pub struct PolicyFile {
    /// The policy, which runs on the caller's thread.
    pub policy: NetworkPolicy,
    /// The environment that it was trained on.
    pub env: EnvSpec,
}

impl PolicyFile {
    /// The version that is written, and the newest that can be read.
    pub const FORMAT_VERSION: u32 = tallow_core::FORMAT_VERSION;
    /// The size of the largest file that is opened.
    pub const MAX_BYTES: u64 = format::MAX_BYTES;

    /// Reads a policy made of built-in layers.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &BuiltIn)
    }

    /// Reads a policy that may hold the user's own `modules`.
    pub fn open_with(path: impl AsRef<Path>, modules: &impl Loader) -> Result<Self> {
        let path = path.as_ref();
        let metadata = path.metadata().in_file(path)?;
        if metadata.is_dir() {
            let advice = "this is a folder; name the best.safetensors or policy.safetensors in it";
            return Err(Error::Setting(advice.into())).in_file(path);
        }
        if !metadata.is_file() || metadata.len() > Self::MAX_BYTES {
            return Err(malformed("expected a file of at most 4 GiB")).in_file(path);
        }
        Self::from_bytes(&std::fs::read(path).in_file(path)?, modules).in_file(path)
    }

    /// As [`open`](Self::open), from the file's bytes.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        Self::from_bytes(bytes, &BuiltIn)
    }

    /// As [`open_with`](Self::open_with), from the file's bytes.
    pub fn from_bytes(bytes: &[u8], modules: &impl Loader) -> Result<Self> {
        let bytes = if bundle::is_zip(bytes) { bundle::entry(&bundle::read(bytes)?, bundle::POLICY)? } else { bytes };
        let Contents { env, spaces, encoder, weights, head } = format::read(bytes)?;
        let policy = NetworkPolicy::with_head(&spaces, encoder, modules.load(weights)?, head).map_err(malformed)?;
        Ok(Self { policy, env })
    }
}
